"""Tile coding of blobs: the facts of a frame, each hashed to a row of a fixed table.

A tile is one such fact, such as "a sprite of this colour is 12 to 16 pixels left of the player and
level with it". A tiling is all the facts of one form. Hashing needs no list of colours or shapes,
so something that is first seen late in a run has its rows waiting.
"""

from typing import NamedTuple

import numba
import numpy as np

from rlwm.core.types import Array
from rlwm.perception.blobs import (
    ACTION,
    AROUND_ROW,
    AROUND_X,
    AROUND_Y,
    BLOB_COUNT,
    COLOUR,
    COLUMNS,
    FACTS_ROW,
    FOCUS_X,
    FOCUS_Y,
    HEIGHT,
    LARGE,
    LEFT,
    LOG_AREA,
    LONG_REST,
    MAX_BLOBS,
    NEIGHBOUR,
    NO_MOTION,
    NO_PLAYER,
    PLAYER,
    REST,
    SHAPE,
    SMALL,
    TOP,
    VX,
    VY,
    WIDTH,
)

TILE_BITS = 17
TILE_COUNT = 1 << TILE_BITS
_AROUND = len(AROUND_X) * len(AROUND_Y)
_MOST_PER_FRAME = 11 * MAX_BLOBS + _AROUND + 6
_NEAR = 48  # A blob at rest is placed relative to the player only within this distance.
FARTHEST = 400
# The most that jitter shifts the fine grid, the coarse grid and the player, each in x and y.
_JITTER = np.array([3.5, 3.5, 8, 8, 1.5, 1.5])
# A call that passes arrays costs more than these functions do.
_inlined = numba.njit(forceinline=True, error_model="numpy")


def _bins(*edges: int) -> Array:
    """For each offset within `FARTHEST` of 0, the number of `edges` it reaches, with its sign."""
    offsets = np.arange(-FARTHEST, FARTHEST + 1)
    return (np.sign(offsets) * np.searchsorted(edges, np.abs(offsets), "right")).astype(np.int8)


FINE = _bins(2, 5, 8, 12, 17, 24, 34, 50, 80)  # pixels
COARSE = _bins(5, 14, 32, 70)
_SPEED = _bins(1, 4, 8, 14, 24)  # half pixels a step
_TIME = _bins(1, 2, 4, 7, 12, 20)  # steps


class Tiles(NamedTuple):
    """The tiles of B frames. Those of frame b are `rows[starts[b] : starts[b + 1]]`."""

    rows: Array  # [N] uint32
    starts: Array  # [B + 1] int64


def tile_code(tables: Array, rng: np.random.Generator | None = None, dropout: float = 0.0) -> Tiles:
    """The tiles of `tables` [B, ...], which are the features of `Blobs`.

    With `rng` they are augmented: grids are shifted by a few pixels, and a share `dropout` of the
    blobs and of the colours around the player is left out.
    """
    size = (len(tables), len(_JITTER))
    if rng is None:
        return Tiles(
            *_tile_frames(tables, np.zeros(size, np.int64), np.zeros(size[0], np.int64), 0.0)
        )
    shifts = np.rint(rng.uniform(-1, 1, size) * _JITTER).astype(np.int64)
    return Tiles(*_tile_frames(tables, shifts, rng.integers(2**20, size=len(tables)), dropout))


@numba.njit(cache=True, error_model="numpy")
def _tile_frames(tables: Array, shifts: Array, seeds: Array, dropout: float) -> tuple[Array, Array]:
    rows = np.empty(len(tables) * _MOST_PER_FRAME, np.uint32)
    starts, n = np.zeros(len(tables) + 1, np.int64), 0
    table, dropped = np.empty(tables.shape[1:], np.int64), dropout * TILE_COUNT
    for frame in range(len(tables)):
        count = tables[frame, FACTS_ROW, BLOB_COUNT]
        for blob in range(count):
            for column in range(COLUMNS):
                table[blob, column] = tables[frame, blob, column]
        facts, shift, seed = tables[frame, FACTS_ROW], shifts[frame], seeds[frame]
        x, y = facts[FOCUS_X] + shift[4], facts[FOCUS_Y] + shift[5]
        has_player = facts[PLAYER] != NO_PLAYER
        for blob in range(count):
            if _hash(0, blob, seed) >= dropped:
                n = _on_screen(rows, n, table, blob, shift)
                n = _beside_neighbour(rows, n, table, blob, shift)
                if blob or not has_player:
                    n = _beside_player(rows, n, table, blob, x, y)
        for place in range(_AROUND):
            if _hash(0, MAX_BLOBS + place, seed) >= dropped:
                colour = tables[frame, AROUND_ROW + place // COLUMNS, place % COLUMNS]
                n = _put(rows, n, 1, place, colour)
        n = _put(rows, n, 2, facts[ACTION])
        if has_player:
            vx, vy = _motion(table, 0)
            n = _put(rows, n, 3, x // 3)
            n = _put(rows, n, 4, y // 3)
            n = _put(rows, n, 5, x // 5, y // 5)
            n = _put(rows, n, 6, (x + shift[0]) // 14, (y + shift[1]) // 14)
            n = _put(rows, n, 7, _bin(_SPEED, vx), _bin(_SPEED, vy), facts[PLAYER])
        starts[frame + 1] = n
    return rows[:n], starts


@_inlined
def _on_screen(rows: Array, n: int, table: Array, blob: int, shift: Array) -> int:
    """Where a blob is and what it looks like. Like its siblings, returns the new count of rows."""
    (x, y), kind = _centre(table, blob), _kind(table, blob)
    width, height, area = table[blob, WIDTH], table[blob, HEIGHT], table[blob, LOG_AREA]
    if area > LARGE:
        n = _put(rows, n, 8, kind, width // 6, height // 6, area)
    if table[blob, REST] == LONG_REST:  # With jitter, scenery would not be the same in each frame.
        return _put(rows, n, 9, kind, x // 8, y // 8)
    n = _put(rows, n, 9, kind, (x + shift[0]) // 8, (y + shift[1]) // 8)
    n = _put(rows, n, 10, kind, (x + shift[2]) // 28, (y + shift[3]) // 28, _heading(table, blob))
    if area <= LARGE:
        n = _put(rows, n, 11, kind, width, height, table[blob, SHAPE])
    return n


@_inlined
def _beside_player(rows: Array, n: int, table: Array, blob: int, at_x: int, at_y: int) -> int:
    """Where a blob is as the player sees it, and where it is going."""
    (x, y), (vx, vy) = _centre(table, blob), _motion(table, blob)
    dx, dy, kind, heading = x - at_x, y - at_y, _kind(table, blob), _heading(table, blob)
    if table[blob, REST] == LONG_REST and max(abs(dx), abs(dy)) >= _NEAR:
        return n
    fine_x, fine_y = _bin(FINE, dx), _bin(FINE, dy)
    coarse_x, coarse_y = _bin(COARSE, dx), _bin(COARSE, dy)
    n = _put(rows, n, 12, kind, fine_x, fine_y)
    n = _put(rows, n, 13, kind, coarse_x, coarse_y, heading)
    if heading:
        n = _put(rows, n, 14, kind, fine_x, _bin(_SPEED, vx), np.sign(vy))
        n = _put(rows, n, 15, kind, fine_y, _bin(_SPEED, vy), np.sign(vx))
        n = _put(rows, n, 16, kind % 3, coarse_x, coarse_y, heading)  # for colours not yet seen
    # By how much, and when, it will miss the player as it crosses the player's column or row.
    if dx * vx < 0:
        n = _put(rows, n, 17, kind, _bin(FINE, dy - dx * vy // vx), _bin(_TIME, 2 * dx // -vx))
    if dy * vy < 0:
        n = _put(rows, n, 18, kind, _bin(FINE, dx - dy * vx // vy), _bin(_TIME, 2 * dy // -vy))
    return n


@_inlined
def _beside_neighbour(rows: Array, n: int, table: Array, blob: int, shift: Array) -> int:
    (x, y), nearest = _centre(table, blob), table[blob, NEIGHBOUR]
    if not nearest:  # Row 0 is the player's, which has tilings of its own.
        return n
    other_x, other_y = _centre(table, nearest)
    dx, dy = _bin(COARSE, other_x - x + shift[4]), _bin(COARSE, other_y - y + shift[5])
    return _put(rows, n, 19, _kind(table, blob), table[nearest, COLOUR], dx, dy)


@_inlined
def _kind(table: Array, blob: int) -> int:
    """Its colour, and whether it is small, a sprite or large."""
    area = table[blob, LOG_AREA]
    return 3 * table[blob, COLOUR] + (area > SMALL) + (area > LARGE)


@_inlined
def _centre(table: Array, blob: int) -> tuple[int, int]:
    return table[blob, LEFT] + table[blob, WIDTH] // 2, table[blob, TOP] + table[blob, HEIGHT] // 2


@_inlined
def _motion(table: Array, blob: int) -> tuple[int, int]:
    return table[blob, VX] - NO_MOTION, table[blob, VY] - NO_MOTION


@_inlined
def _heading(table: Array, blob: int) -> int:
    """One of eight directions, or 0."""
    vx, vy = _motion(table, blob)
    return 3 * np.sign(vx) + np.sign(vy)


@_inlined
def _bin(bins: Array, offset: int) -> int:
    return bins[np.uint64(min(max(offset, -FARTHEST), FARTHEST) + FARTHEST)]


@_inlined
def _put(rows: Array, n: int, tiling: int, a: int, b: int = 0, c: int = 0, d: int = 0) -> int:
    rows[np.uint64(n)] = _hash(tiling, a, b, c, d)
    return n + 1


@_inlined
def _hash(tiling: int, a: int, b: int = 0, c: int = 0, d: int = 0) -> int:
    """Evenly spread over the table's rows."""
    key = np.uint64((((tiling * 1009 + a) * 1013 + b) * 1019 + c) * 1021 + d)
    key *= np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ key >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return int(key >> np.uint64(64 - TILE_BITS))
