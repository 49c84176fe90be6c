"""Frames to encodings: finds the sprites, keeps each in its slot, and sums up the rest."""

import numba
import numpy as np

from rlwm.core.types import Array
from rlwm.perception.components import (
    AREA,
    BLOB,
    KIND,
    LABEL,
    ROW,
    START,
    STOP,
    X0,
    X1,
    X_SUM,
    Y0,
    Y1,
    Y_SUM,
    find_blobs,
)
from rlwm.world_model.objects.layout import (
    AGE,
    ATTRIBUTES,
    CELL,
    HEIGHT,
    LEAN_X,
    LEAN_Y,
    LEAN_ZERO,
    LEFT,
    OLDEST,
    SHADE,
    TOP,
    WIDTH,
    encoding_size,
)
from rlwm.world_model.objects.matching import assign
from rlwm.world_model.objects.scene import STRANGER, TRIM, Scene


def encode(scene: Scene, capacity: int, frames: Array, previous: Array | None) -> Array:
    """Consecutive grey `frames` [T, H, W] to encodings [T, E] with room for `capacity` slots."""
    encodings = np.empty((len(frames), encoding_size(capacity, frames.shape[1:])), np.uint8)
    if previous is None:
        previous = np.zeros(encodings.shape[1], np.uint8)
        objects = previous[: capacity * ATTRIBUTES].reshape(capacity, ATTRIBUTES)
        objects[:] = (OLDEST, STRANGER, 0, 0, 1, 1, LEAN_ZERO, LEAN_ZERO)
        objects[: len(scene.slots.kind), SHADE] = scene.lookup.shades[scene.slots.kind]
        objects[: len(scene.slots.kind), LEFT : HEIGHT + 1] = np.rint(scene.slots.usual_box)
        solid = scene.scenery.background != scene.scenery.floor
        previous[capacity * ATTRIBUTES :] = cell_counts(solid).ravel()
    for frame, encoding in zip(frames, encodings, strict=True):
        encoding[:] = previous
        _update(
            read_only(frame),
            encoding[: capacity * ATTRIBUTES].reshape(capacity, ATTRIBUTES),
            encoding[capacity * ATTRIBUTES :].reshape(scene.scenery.fixed.shape),
            *scene.lookup,
            scene.slots.kind,
            scene.slots.usual_box,
            int(scene.scenery.floor),
            scene.scenery.fixed,
        )
        previous = encoding
    return encodings


def follow(scene: Scene, frames: Array) -> Array:
    """The objects [T, S, ATTRIBUTES] in consecutive grey `frames` [T, H, W]."""
    count = len(scene.slots.kind)
    objects = encode(scene, count, frames, None)[:, : count * ATTRIBUTES]
    return objects.reshape(len(frames), count, ATTRIBUTES).astype(np.int32)


def cell_counts(mask: Array) -> Array:
    """How many pixels of `mask` [H, W] are set in each grid cell."""
    rows = np.add.reduceat(mask.astype(np.uint8), np.arange(0, mask.shape[0], CELL), 0)
    return np.add.reduceat(rows, np.arange(0, mask.shape[1], CELL), 1)


def read_only(array: Array) -> Array:
    """Numba compiles once for each mix of layouts and flags, so frames all go in as one."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@numba.njit(cache=True)
def sprite_kinds(frame: Array, plane: Array, kinds: Array) -> Array:
    """The kind of each pixel of a grey `frame`, [H, W]."""
    labels = np.empty(frame.shape, np.int16)
    for y in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            labels[y, x] = kinds[plane[frame[y, x]], y, x]
    return labels


@numba.njit(cache=True)
def _update(
    frame: Array,
    objects: Array,
    grid: Array,
    plane: Array,
    kinds: Array,
    gaps: Array,
    shades: Array,
    roles: Array,
    pose_odds: Array,
    side_gaps: Array,
    slot_kinds: Array,
    usual_boxes: Array,
    floor: int,
    fixed: Array,
) -> None:
    """Bring `objects` and `grid` from the frame before up to `frame`."""
    runs, blobs = find_blobs(sprite_kinds(frame, plane, kinds), gaps, side_gaps)
    slot_of = assign(blobs, objects, shades, roles, pose_odds, slot_kinds, usual_boxes)
    for slot in range(len(slot_kinds)):
        objects[slot, AGE] = min(objects[slot, AGE] + 1, OLDEST)
    for index in range(len(blobs)):
        if slot_of[index] >= 0:
            blob, row = blobs[index], objects[slot_of[index]]
            row[AGE], row[SHADE], row[LEFT], row[TOP] = 0, shades[blob[KIND]], blob[X0], blob[Y0]
            row[WIDTH], row[HEIGHT] = blob[X1] - blob[X0], blob[Y1] - blob[Y0]
            lean_x = round(blob[X_SUM] / blob[AREA]) - blob[X0] - blob[X1]
            lean_y = round(blob[Y_SUM] / blob[AREA]) - blob[Y0] - blob[Y1]
            row[LEAN_X] = min(max(LEAN_ZERO + lean_x, 0), 255)
            row[LEAN_Y] = min(max(LEAN_ZERO + lean_y, 0), 255)

    solid = np.zeros(grid.shape, np.int32)
    for y in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            solid[y // CELL, x // CELL] += frame[y, x] != floor
    # A sprite hides what is under it, which is remembered. The avatar, in slot 0, picks it up.
    hidden = np.zeros(grid.shape, np.bool_)
    for run in runs:
        y, slot = run[ROW] // CELL, slot_of[run[BLOB]]
        is_trim = roles[run[LABEL]] == TRIM
        for x in range(run[START], run[STOP] if slot >= 0 or is_trim else 0):
            solid[y, x // CELL] -= frame[run[ROW], x] != floor
            hidden[y, x // CELL] |= slot != 0 or fixed[y, x // CELL]
    for y in range(grid.shape[0]):
        for x in range(grid.shape[1]):
            if not hidden[y, x]:
                grid[y, x] = solid[y, x]
