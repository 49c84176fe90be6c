"""How blobs move, as pure tensor functions of their tables.

Shapes: B tables, N rows for blobs, K tilings. A velocity is in half pixels a step, as in the
table. Whole numbers are int64, since TensorFlow keeps int32 off a GPU.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from rlwm.core.types import Tensor
from rlwm.perception import blobs
from rlwm.perception.blobs import MAX_BLOBS, NO_MOTION
from rlwm.perception.tiles import COARSE, FARTHEST, FINE

MOTION_BITS, OUTCOME_BITS = 16, 13
# Counted from the end, so that a table may be cut down to fewer blobs.
_AROUND_ROW, _FACTS_ROW = blobs.AROUND_ROW - blobs.BLOB_TABLE_SHAPE[0], -1
_FASTEST = 100
_SLOWEST = 0.9  # A smaller prediction is noise, and would give a still blob a heading.
_ODD_NUMBERS = (0x61C88647, 0x45D9F3B3, 0x42B2AE3D, 0x27D4EB2F, 0x165667B1)
_KEY_MASK = 2**32 - 1
_ROWS = np.arange(MAX_BLOBS, dtype=np.int64)
_PLAYER_KIND = np.int64(3 * 256)


class Facts(NamedTuple):
    """What tiles are made of. Each is [B, N]."""

    present: Tensor  # bool
    is_player: Tensor  # bool
    may_move: Tensor  # bool: scenery does not, and the player always may
    kind: Tensor  # its colour and its class of size
    x: Tensor  # of the centre
    y: Tensor
    dx: Tensor  # from the player
    dy: Tensor
    vx: Tensor
    vy: Tensor
    heading: Tensor  # one of eight directions, or 0
    rests: Tensor  # 0 or 1


def facts_of(tables: Tensor) -> Facts:
    column, frame = tf.unstack(tables[:, :_AROUND_ROW], axis=-1), tables[:, _FACTS_ROW, :, None]
    row, area = tf.constant(_ROWS[: column[0].shape[1]]), column[blobs.LOG_AREA]
    present = row < frame[:, blobs.BLOB_COUNT]
    is_player = (row == 0) & (frame[:, blobs.PLAYER] != blobs.NO_PLAYER)
    size = tf.cast(area > blobs.SMALL, tf.int64) + tf.cast(area > blobs.LARGE, tf.int64)
    x = column[blobs.LEFT] + column[blobs.WIDTH] // 2
    y = column[blobs.TOP] + column[blobs.HEIGHT] // 2
    vx, vy = column[blobs.VX] - NO_MOTION, column[blobs.VY] - NO_MOTION
    return Facts(
        present=present,
        is_player=is_player,
        may_move=is_player | (present & (column[blobs.REST] < blobs.LONG_REST)),
        kind=tf.where(is_player, _PLAYER_KIND, 3 * column[blobs.COLOUR] + size),
        x=x,
        y=y,
        dx=x - frame[:, blobs.FOCUS_X],
        dy=y - frame[:, blobs.FOCUS_Y],
        vx=vx,
        vy=vy,
        heading=3 * tf.sign(vx) + tf.sign(vy),
        rests=tf.minimum(column[blobs.REST], 1),
    )


def motion_tiles(facts: Facts, move: Tensor, last_move: Tensor, ahead: Tensor) -> list[Tensor]:
    """K of [B, N]. `move`, `last_move` and the colour `ahead` of the player are [B, 1].

    Every blob may follow the stick, which is all that scrolling is.
    """
    kind, x, y, vx, vy = facts.kind, facts.x, facts.y, facts.vx, facts.vy
    heading, own = facts.heading, tf.cast(facts.is_player, tf.int64)
    shared = [
        (kind, vx, vy),
        (kind, move, last_move),
        (kind, move, heading, facts.rests),
        (kind, x // 4, heading, own * move),
        (kind, y // 4, heading, own * move),
        (own, vx),  # These three serve kinds that are new.
        (own, vy),
        (own, move, last_move),
    ]
    of_player = [(move, x[:, :1] // 4, y[:, :1] // 4), (move, vx[:, :1], vy[:, :1]), (move, ahead)]
    of_others = [*_beside_player(facts), (kind, x // 8, y // 8, heading)]
    tiles = _hashed([*shared, *of_player, *of_others], MOTION_BITS)
    either = zip(tiles[-6:-3], tiles[-3:], strict=True)
    return tiles[:-6] + [tf.where(facts.is_player, *pair) for pair in either]


def outcome_tiles(facts: Facts, action: Tensor) -> list[Tensor]:
    """K of [B, N], which tell of rewards and endings. `action` is [B, 1]."""
    place = (facts.kind, facts.x // 16, facts.y // 8, facts.heading)
    return _hashed([(facts.kind, action), place, *_beside_player(facts)], OUTCOME_BITS)


def colour_ahead(tables: Tensor, stick: Tensor) -> Tensor:
    """[B, 1]: the colour two samples from the player, the way that the `stick` [B, 2] points."""
    around = tf.reshape(tables[:, _AROUND_ROW:_FACTS_ROW], [tf.shape(tables)[0], -1])
    across, down = len(blobs.AROUND_X), len(blobs.AROUND_Y)
    place = (down // 2 + 2 * stick[:, 1:]) * across + across // 2 + 2 * stick[:, :1]
    return tf.gather(around, place, batch_dims=1)


def next_velocities(tables: Tensor, later: Tensor) -> tuple[Tensor, Tensor]:
    """Each blob's velocity in the `later` tables, [B, N, 2], and whether it is there, [B, N].

    A later blob less its velocity gives the centre of the one that perception paired it with.
    """

    def keys(rows: Tensor, back: Tensor) -> Tensor:
        corner, size = rows[..., blobs.LEFT : blobs.WIDTH], rows[..., blobs.WIDTH : blobs.LOG_AREA]
        x, y = tf.unstack(2 * corner + size - back, axis=-1)
        return (rows[..., blobs.COLOUR] * 1024 + x) * 1024 + y

    velocity = later[:, :_AROUND_ROW, blobs.VX : blobs.VY + 1] - NO_MOTION
    after = facts_of(later)
    hidden = after.is_player & (later[:, _FACTS_ROW, blobs.PLAYER, None] == blobs.PLAYER_HIDDEN)
    origins = tf.where(after.present & ~hidden, keys(later[:, :_AROUND_ROW], velocity), -1)
    same = keys(tables[:, :_AROUND_ROW], 0)[:, :, None] == origins[:, None]
    first = tf.reduce_min(tf.where(same, _ROWS.astype(np.float32), float(MAX_BLOBS)), -1)
    found = tf.gather(velocity, tf.cast(first, tf.int64) % MAX_BLOBS, batch_dims=1)
    return tf.cast(found, tf.float32), first < MAX_BLOBS


def moved(tables: Tensor, facts: Facts, velocity: Tensor) -> Tensor:
    """The tables after a step at `velocity` [B, N, 2]. Blobs stop at the screen's edge."""
    column = tf.unstack(tables[:, :_AROUND_ROW], axis=-1)
    frame = tf.unstack(tables[:, _FACTS_ROW], axis=-1)
    velocity = tf.clip_by_value(velocity, -_FASTEST, _FASTEST)
    goes = facts.may_move[..., None] & (tf.abs(velocity) > _SLOWEST)
    velocity = tf.where(goes, velocity, 0.0)
    for along, corner, size, speed, focus, edge in (
        (velocity[..., 0], blobs.LEFT, blobs.WIDTH, blobs.VX, blobs.FOCUS_X, blobs.SCREEN_WIDTH),
        (velocity[..., 1], blobs.TOP, blobs.HEIGHT, blobs.VY, blobs.FOCUS_Y, blobs.SCREEN_HEIGHT),
    ):
        column[corner] = tf.clip_by_value(column[corner] + _whole(along / 2), 0, edge - 1)
        column[speed] = tf.where(facts.may_move, NO_MOTION + _whole(along), column[speed])
        centre = tf.minimum(column[corner][:, 0] + column[size][:, 0] // 2, 255)
        frame[focus] = tf.where(facts.is_player[:, 0], centre, frame[focus])
    column[blobs.REST] = tf.where(goes[..., 0] | goes[..., 1], np.int64(0), column[blobs.REST])
    around = tables[:, _AROUND_ROW:_FACTS_ROW]
    return tf.concat([tf.stack(column, -1), around, tf.stack(frame, -1)[:, None]], 1)


def _beside_player(facts: Facts) -> list[tuple[Tensor, ...]]:
    def binned(bins: Tensor, offset: Tensor) -> Tensor:
        return tf.gather(bins.astype(np.int64), offset + FARTHEST)

    return [
        (facts.kind, binned(FINE, facts.dx), binned(COARSE, facts.dy), facts.heading),
        (facts.kind, binned(COARSE, facts.dx), binned(FINE, facts.dy), facts.heading),
    ]


def _hashed(tilings: list[tuple[Tensor, ...]], bits: int) -> list[Tensor]:
    """Each tiling's numbers, as a row of a table of 2^`bits`."""
    rows = []
    for number, parts in enumerate(tilings):
        key: Tensor = number * _ODD_NUMBERS[0]
        for part, odd in zip(parts, _ODD_NUMBERS[1:], strict=False):
            key += part * odd
        key = (key ^ tf.bitwise.right_shift(key, 15)) & _KEY_MASK
        rows.append(tf.bitwise.right_shift((key * _ODD_NUMBERS[0]) & _KEY_MASK, 32 - bits))
    return rows


def _whole(x: Tensor) -> Tensor:
    return tf.cast(tf.round(x), tf.int64)
