"""Frames to encodings: finds the sprites, keeps each in its slot, and sums up the rest."""

import math

import numba
import numpy as np

from rlwm.core.types import Array
from rlwm.world_model.objects.blobs import (
    AREA,
    BLOB,
    KIND,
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
    TOP,
    WIDTH,
    encoding_size,
)
from rlwm.world_model.objects.scene import Scene

_PIXELS_PER_COST = 8.0
_COST_OF_A_JUMP = 3.0
_STEPS_OF_MEMORY = 3
_MOST_BLOBS = 128  # bounds the time that a screen full of specks takes


def encode(scene: Scene, capacity: int, frames: Array, previous: Array | None) -> Array:
    """Consecutive grey `frames` [T, H, W] to encodings [T, E] with room for `capacity` slots."""
    encodings = np.empty((len(frames), encoding_size(capacity, frames.shape[1:])), np.uint8)
    if previous is None:
        previous = np.zeros(encodings.shape[1], np.uint8)
        objects = previous[: capacity * ATTRIBUTES].reshape(capacity, ATTRIBUTES)
        objects[:] = (OLDEST, 0, 0, 1, 1, LEAN_ZERO, LEAN_ZERO)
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
    slot_kinds: Array,
    usual_boxes: Array,
    floor: int,
    fixed: Array,
) -> None:
    """Bring `objects` and `grid` from the frame before up to `frame`."""
    runs, blobs = find_blobs(sprite_kinds(frame, plane, kinds), gaps)
    slot_of = _assign(blobs, objects, slot_kinds, usual_boxes)
    for slot in range(len(slot_kinds)):
        objects[slot, AGE] = min(objects[slot, AGE] + 1, OLDEST)
    for index in range(len(blobs)):
        if slot_of[index] >= 0:
            blob, row = blobs[index], objects[slot_of[index]]
            row[AGE], row[LEFT], row[TOP] = 0, blob[X0], blob[Y0]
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
        for x in range(run[START], run[STOP] if slot >= 0 else 0):
            solid[y, x // CELL] -= frame[run[ROW], x] != floor
            hidden[y, x // CELL] |= slot > 0 or fixed[y, x // CELL]
    for y in range(grid.shape[0]):
        for x in range(grid.shape[1]):
            if not hidden[y, x]:
                grid[y, x] = solid[y, x]


@numba.njit(cache=True)
def _assign(blobs: Array, objects: Array, slot_kinds: Array, usual_boxes: Array) -> Array:
    """The slot of each blob, or -1. The cheapest pair is matched first."""
    considered = min(len(blobs), _MOST_BLOBS)
    costs = np.full((considered, len(slot_kinds)), np.inf)
    for index in range(considered):
        for slot in range(len(slot_kinds)):
            if blobs[index, KIND] == slot_kinds[slot]:
                costs[index, slot] = _cost(blobs[index], objects[slot], usual_boxes[slot])
    slot_of = np.full(len(blobs), -1, np.int32)
    for _ in range(min(considered, len(slot_kinds))):
        index, slot = divmod(int(costs.argmin()), len(slot_kinds))
        if costs[index, slot] == np.inf:
            break
        slot_of[index] = slot
        costs[index, :] = costs[:, slot] = np.inf
    return slot_of


@numba.njit(cache=True)
def _cost(blob: Array, last: Array, usual: Array) -> float:
    """How unlike a slot's object a blob is: in size, in its usual place, and since last seen."""
    width, height = blob[X1] - blob[X0], blob[Y1] - blob[Y0]
    size = abs(math.log(width / usual[2])) + abs(math.log(height / usual[3]))
    place = (abs(blob[X0] - usual[0]) / 4 + abs(blob[Y0] - usual[1])) / (8 * _PIXELS_PER_COST)
    travel = _COST_OF_A_JUMP
    if last[AGE] < _STEPS_OF_MEMORY:
        pixels = abs(blob[X0] - float(last[LEFT])) + abs(blob[Y0] - float(last[TOP]))
        travel = min(pixels / _PIXELS_PER_COST, travel)
    return 2 * size + min(place, 1.0) + travel
