"""Colour blobs with their motion: each connected area of one colour, and which is the player's.

There is no background and no fixed list of objects, so a scrolling screen, a 3-D view and a sprite
that is first seen late in a run are described like any other.
"""

import itertools
from typing import Literal

import cv2
import numba
import numpy as np
import tensorflow as tf

from rlwm.core.protocols import Footage
from rlwm.core.types import Array, Arrays, EnvSpec
from rlwm.perception import components
from rlwm.perception.components import find_blobs

# Every length is in the pixels of an Atari screen, to which other frames are scaled.
SCREEN_WIDTH, SCREEN_HEIGHT = 160, 210

BLOB_TABLE_SHAPE = (134, 11)

# An encoding is a table of bytes. It starts with a row for each blob, the player's first.
COLOUR, LEFT, TOP, WIDTH, HEIGHT, LOG_AREA, SHAPE, VX, VY, REST, NEIGHBOUR = range(COLUMNS := 11)
MAX_BLOBS = 128
NO_MOTION = 128  # VX and VY are this plus the half pixels that the centre moved in a step.
LONG_REST = 15  # REST counts the steps since the blob last moved, up to this.
SMALL, LARGE = 26, 72  # LOG_AREA is 8 log2(area), so these are 10 and 512 pixels.
# NEIGHBOUR is the row of the nearest other moving thing, such as a shot's target, or else 0.
# The colours at these offsets from the player follow, then a row of facts about the frame.
AROUND_X, AROUND_Y = (-18, -9, -4, 0, 4, 9, 18), (-28, -14, -6, 0, 6, 14, 28)
AROUND_ROW, FACTS_ROW = MAX_BLOBS, BLOB_TABLE_SHAPE[0] - 1
BLOB_COUNT, PLAYER, ACTION, FOCUS_X, FOCUS_Y = range(5)
NO_PLAYER, PLAYER_HIDDEN, PLAYER_SEEN = range(3)

_SIZES, _BANDS = 64, 14  # classes of width and height; strips of the screen
_LEAST_CONTROL = 0.02
_REACH = 24  # The furthest that a blob is taken to move in a step.
_NEIGHBOURLY = 40  # The furthest that a neighbour is.
_NO_GAPS = np.zeros(256, np.int32)
_GROWTH_BETWEEN_SURVEYS = 3.9  # Each survey means encoding all frames again.
_FIRST_SURVEY, _SURVEYED_FRAMES = 1000, 8000


class Blobs:
    """An observer whose features are a frame's table of blobs, with the last action in it."""

    finite_memory: Literal[True] = True
    context = 1
    runs_on_host = True

    def __init__(self, env_spec: EnvSpec) -> None:
        self.feature_spec = tf.TensorSpec(BLOB_TABLE_SHAPE, tf.uint8)
        self.encoding_version = self._surveyed_frames = 0
        self._stick = stick_directions(env_spec.action_names)
        self._control: Array = np.zeros((256, _SIZES + _BANDS), np.float32)

    def prepare(self, experience: Footage) -> None:
        """Find out which kinds of blob follow the stick."""
        if len(experience) < max(_GROWTH_BETWEEN_SURVEYS * self._surveyed_frames, _FIRST_SURVEY):
            return
        tables, actions, stride = [], [], 1 + len(experience) // _SURVEYED_FRAMES
        for clip in itertools.islice(experience.clips(), 0, None, stride):
            tables.append(self.encode(clip.frames, None)[:, :MAX_BLOBS])
            actions.append(clip.actions)
        found = control(np.concatenate(tables), self._stick[np.concatenate(actions)])
        self._control = found / (found.max() or np.float32(1))
        self._surveyed_frames = len(experience)
        self.encoding_version += 1

    def encode(self, frames: Array, previous: Array | None) -> Array:
        encodings = np.zeros((len(frames), *BLOB_TABLE_SHAPE), np.uint8)
        before = np.zeros_like(encodings[0]) if previous is None else previous
        for frame, encoding in zip(frames, encodings, strict=True):
            colours = _colours(frame)
            _describe(find_blobs(colours, _NO_GAPS)[1], colours, before, self._control, encoding)
            before = encoding
        return encodings

    def initial_state(self, batch_size: int) -> Array:
        return np.zeros((batch_size, *BLOB_TABLE_SHAPE), np.uint8)

    def observe(self, state: Array, encoding: Array, action: Array, is_first: Array) -> Array:
        tables = encoding.copy()
        tables[:, FACTS_ROW, ACTION] = action
        return tables

    def features(self, state: Array) -> Array:
        return state

    def get_arrays(self) -> Arrays:
        surveys = np.array([self.encoding_version, self._surveyed_frames])
        return {"control": self._control, "surveys": surveys}

    def set_arrays(self, arrays: Arrays) -> None:
        self._control = np.array(arrays["control"])
        self.encoding_version, self._surveyed_frames = arrays["surveys"].tolist()


def stick_directions(action_names: tuple[str, ...]) -> Array:
    """Where each action pushes the stick, [A, 2]: right is +x and down is +y."""
    names = [name.upper() for name in action_names]
    return np.array([[("RIGHT" in n) - ("LEFT" in n), ("DOWN" in n) - ("UP" in n)] for n in names])


def moves(action_names: tuple[str, ...]) -> Array:
    """For each action, the first that differs from it by the button alone. [A] int32."""
    names = [name.upper().replace("FIRE", "") or "NOOP" for name in action_names]
    return np.array([names.index(name) for name in names], np.int32)


def control(tables: Array, sticks: Array) -> Array:
    """How closely blobs follow the stick: for each colour, by size and by height on the screen.

    `tables` [T, N, COLUMNS] were seen after the `sticks` [T, 2]. Returns [256, sizes + bands],
    which is 0 for all but the player's colours. Scrolling scenery moves against the stick, so
    along an axis the sign counts. Across axes it does not, since a paddle may move up for RIGHT.
    """
    lively = (tables[..., WIDTH] > 0) & (tables[..., REST] < LONG_REST)
    t, row = np.nonzero(lively & (tables[..., LOG_AREA] <= LARGE))
    blobs = tables[t, row].astype(np.int64)
    colour, area = blobs[:, COLOUR], 2 ** (blobs[:, LOG_AREA] / 8)
    # In each frame a colour has one vote, which its blobs share by area.
    weight = area / np.bincount(256 * t + colour, area)[256 * t + colour]
    motion = np.sign(blobs[:, VX : VY + 1] - NO_MOTION)
    sticks = sticks + np.roll(sticks, 1, 0) / 2  # Many players take a step to respond.
    products = (sticks - sticks.mean(0))[t, :, None] * motion[:, None, :]
    sums = np.zeros((256, 2, 2))
    np.add.at(sums, colour, weight[:, None, None] * products)
    signs = np.where(np.eye(2), 1, np.sign(sums))
    chance = 2.5 * np.sqrt(np.bincount(colour, weight, 256))
    strength = ((signs * sums).sum((1, 2)) - chance) / len(tables)
    strength *= strength > max(0.6 * strength.max(), _LEAST_CONTROL)
    agreement = (signs[colour] * products).sum((1, 2))
    totals, votes = np.zeros((2, 256, _SIZES + _BANDS))
    for key in (_size(blobs[:, WIDTH], blobs[:, HEIGHT]), _band(blobs[:, TOP])):
        np.add.at(totals, (colour, key), weight * agreement)
        np.add.at(votes, (colour, key), weight)
    means = np.maximum(totals, 0) / (votes + 20)
    return (strength[:, None] * means / (means.max(1, keepdims=True) + 1e-9)).astype(np.float32)


@numba.vectorize(cache=True)
def _size(width: int, height: int) -> int:
    return 8 * int(np.log2(width)) + int(np.log2(height))


@numba.vectorize(cache=True)
def _band(top: int) -> int:
    return _SIZES + top // 16


def _colours(frame: Array) -> Array:
    """A frame [H, W, C] as one byte a pixel, [H, W]."""
    if frame.shape[2] == 3:
        return cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    return np.array(frame[..., 0])  # A copy, because numba compiles anew for read-only arrays.


@numba.njit(cache=True)
def _describe(found: Array, colours: Array, before: Array, control: Array, out: Array) -> None:
    """Fill in the encoding `out`, given the `found` components and the encoding `before`."""
    scale_y, scale_x = SCREEN_HEIGHT / colours.shape[0], SCREEN_WIDTH / colours.shape[1]
    blobs = _measured(found, scale_x, scale_y)
    earlier = before[: before[FACTS_ROW, BLOB_COUNT]].astype(np.int32)
    _add_motion(blobs, earlier, max(_REACH, int(1.5 * max(scale_x, scale_y))))
    had_player = before[FACTS_ROW, PLAYER] != NO_PLAYER
    player = _player(blobs, before[0].astype(np.int32), had_player, control)
    count = 0
    if player >= 0 or had_player:  # A hidden player is remembered where it was.
        for column in range(COLUMNS):
            out[0, column] = blobs[player, column] if player >= 0 else before[0, column]
        out[FACTS_ROW, PLAYER], count = PLAYER_SEEN if player >= 0 else PLAYER_HIDDEN, 1
    x, y = SCREEN_WIDTH // 2, SCREEN_HEIGHT // 2  # In a first-person view, the player is there.
    if count:
        x, y = out[0, LEFT] + out[0, WIDTH] // 2, out[0, TOP] + out[0, HEIGHT] // 2
    for index in _most_telling(blobs, x, y):
        if index != player and count < MAX_BLOBS:
            for column in range(COLUMNS):
                out[count, column] = blobs[index, column]
            count += 1
    _add_neighbours(out[:count])
    out[FACTS_ROW, BLOB_COUNT], out[FACTS_ROW, FOCUS_X], out[FACTS_ROW, FOCUS_Y] = count, x, y
    place = AROUND_ROW * COLUMNS
    for dy in AROUND_Y:
        for dx in AROUND_X:
            if 0 <= x + dx < SCREEN_WIDTH and 0 <= y + dy < SCREEN_HEIGHT:
                colour = colours[int((y + dy) / scale_y), int((x + dx) / scale_x)]
                out[place // COLUMNS, place % COLUMNS] = colour
            place += 1


@numba.njit(cache=True)
def _measured(found: Array, scale_x: float, scale_y: float) -> Array:
    blobs = np.zeros((len(found), COLUMNS), np.int32)
    for index in range(len(found)):
        x0, y0 = found[index, components.X0], found[index, components.Y0]
        area = found[index, components.AREA]
        blobs[index, COLOUR] = found[index, components.KIND]
        blobs[index, LEFT], blobs[index, TOP] = int(x0 * scale_x), int(y0 * scale_y)
        blobs[index, WIDTH] = max(int((found[index, components.X1] - x0) * scale_x), 1)
        blobs[index, HEIGHT] = max(int((found[index, components.Y1] - y0) * scale_y), 1)
        blobs[index, LOG_AREA] = int(8 * np.log2(1 + area * scale_x * scale_y))
        # Where its pixels lie within its box tells most poses of a sprite apart.
        across = found[index, components.X_SUM] - 2 * x0 * area
        down = found[index, components.Y_SUM] - 2 * y0 * area
        blobs[index, SHAPE] = (across * 31 + down * 17 + area) % 251
        blobs[index, VX], blobs[index, VY], blobs[index, REST] = NO_MOTION, NO_MOTION, LONG_REST
    return blobs


@numba.njit(cache=True)
def _add_motion(blobs: Array, earlier: Array, reach: int) -> None:
    """Pair each blob with the earlier one of its colour that is nearest in place and size.

    Blobs that have not changed pair first, so that one dot in a row is not taken for the next.
    """
    changed, free = np.ones(len(blobs), np.bool_), np.ones(len(earlier), np.bool_)
    boxes = np.array([_box(earlier, other) for other in range(len(earlier))], np.int64)
    for index in range(len(blobs)):
        box, same = _box(blobs, index), len(boxes)
        for other in range(len(boxes)):  # With no early exit, this compiles to vector instructions.
            same = min(same, other if boxes[other] == box else len(boxes))
        if same < len(boxes):
            changed[index] = free[same] = False
            blobs[index, REST] = min(earlier[same, REST] + 1, LONG_REST)
    colours, lefts, tops, widths, heights = earlier[free][:, : HEIGHT + 1].T.copy()
    for blob in np.flatnonzero(changed):
        colour, left, top, width, height = blobs[blob, : HEIGHT + 1]
        least = too_far = 2 * reach * MAX_BLOBS
        for other in range(len(colours)):
            wider, taller = width - widths[other], height - heights[other]
            vx, vy = 2 * (left - lefts[other]) + wider, 2 * (top - tops[other]) + taller
            cost = abs(vx) + abs(vy) + abs(wider) + abs(taller)
            least = min(least, cost * MAX_BLOBS + other if colours[other] == colour else too_far)
        if least < too_far:
            other, blobs[blob, REST] = least % MAX_BLOBS, 0
            vx = 2 * (left - lefts[other]) + width - widths[other]
            vy = 2 * (top - tops[other]) + height - heights[other]
            blobs[blob, VX] = NO_MOTION + min(max(vx, -127), 127)
            blobs[blob, VY] = NO_MOTION + min(max(vy, -127), 127)


@numba.njit(cache=True)
def _add_neighbours(blobs: Array) -> None:
    """Blobs that move alike are the colours of one sprite, and are not each other's neighbours."""
    moving = np.flatnonzero(blobs[:, REST] < LONG_REST)
    xs, ys, colours, motions = np.empty((4, len(moving)), np.int32)
    for at, row in enumerate(moving):
        xs[at] = blobs[row, LEFT] + blobs[row, WIDTH] // 2
        ys[at] = blobs[row, TOP] + blobs[row, HEIGHT] // 2
        colours[at], motions[at] = blobs[row, COLOUR], 256 * blobs[row, VX] + blobs[row, VY]
    for at, row in enumerate(moving):
        least = too_far = _NEIGHBOURLY * MAX_BLOBS
        for other in range(len(moving)):
            distance = abs(xs[other] - xs[at]) + abs(ys[other] - ys[at])
            apart = (colours[other] != colours[at]) & (motions[other] != motions[at])
            least = min(least, distance * MAX_BLOBS + other if apart else too_far)
        near = least < too_far and blobs[row, LOG_AREA] <= LARGE
        blobs[row, NEIGHBOUR] = moving[least % MAX_BLOBS] if near else 0


@numba.njit(forceinline=True)
def _box(blobs: Array, index: int) -> int:
    """A blob's colour and box, as one number."""
    key = 0
    for column in range(COLOUR, HEIGHT + 1):
        key = 256 * key + blobs[index, column]
    return key


@numba.njit(cache=True)
def _player(blobs: Array, last: Array, had_player: bool, control: Array) -> int:
    """The index of the blob that is most likely the player, or -1.

    Spare lives, scores and shots often share its colour, but not its size, its part of the screen
    and its motion too.
    """
    best, chosen = 0.05, -1
    for index in range(len(blobs)):
        blob = blobs[index]
        by_size = control[blob[COLOUR], _size(blob[WIDTH], blob[HEIGHT])]
        if by_size > 0 and blob[LOG_AREA] <= LARGE:
            by_band = control[blob[COLOUR], _band(blob[TOP])]
            away = abs(blob[LEFT] - last[LEFT]) + abs(blob[TOP] - last[TOP])
            near, lively = had_player and away < _REACH, blob[REST] < LONG_REST
            merit = by_size * (by_band + 0.5 * near + 0.5 * lively)
            merit *= (blob[LOG_AREA] / 40) ** 2
            if merit > best:
                best, chosen = merit, index
    return chosen


@numba.njit(cache=True)
def _most_telling(blobs: Array, x: int, y: int) -> Array:
    """The order in which to keep blobs on a crowded screen: moving ones, then the nearest."""
    if len(blobs) < MAX_BLOBS:
        return np.arange(len(blobs))
    distance = np.abs(blobs[:, LEFT] - x) + np.abs(blobs[:, TOP] - y)
    return np.argsort(distance + 200 * (blobs[:, REST] == LONG_REST), kind="mergesort")
