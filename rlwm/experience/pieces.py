"""Experience as it is recorded: stretches of one env's frames, compressed."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zstandard

from rlwm.core.types import Array, EnvSpec, frame_dtype

FRAMES_PER_PIECE = 256

# One row for each frame: the action that led to it and what that action earned. An episode of n
# steps has n + 1 rows, and its first holds only zeros and `is_first`.
ROW = np.dtype(
    [
        ("action", "<i4"),
        ("reward", "<f4"),
        ("terminated", "?"),
        ("truncated", "?"),
        ("life_lost", "?"),
        ("is_first", "?"),
        ("seeded", "?"),  # A first frame that came from seeding the env, not from an ending.
    ]
)


def row_dtype(spec: EnvSpec) -> np.dtype[Any]:
    """`ROW`, with room for the env's kind of action."""
    if spec.action_kind == "discrete":
        return ROW
    return np.dtype([("action", "<f4", (spec.action_count,)), *ROW.descr[1:]])


@dataclass(frozen=True)
class Piece:
    """Consecutive frames of one env. It may span episodes."""

    env: int
    rows: Array  # [N] of `row_dtype`
    frame_shape: tuple[int, ...]
    compressed: bytes

    def frames(self) -> Array:
        """[N, *frame_shape], read-only."""
        raw = zstandard.ZstdDecompressor().decompress(self.compressed)
        return np.frombuffer(raw, frame_dtype(self.frame_shape)).reshape(-1, *self.frame_shape)


def into_pieces(env: int, rows: Array, frames: Sequence[Array]) -> list[Piece]:
    return [
        Piece(
            env,
            rows[start : start + FRAMES_PER_PIECE],
            frames[0].shape,
            _compressed(np.stack(frames[start : start + FRAMES_PER_PIECE])),
        )
        for start in range(0, len(rows), FRAMES_PER_PIECE)
    ]


def _compressed(frames: Array) -> bytes:
    # A copy, because what zstandard returns keeps a block as large as the raw frames.
    return bytes(memoryview(zstandard.ZstdCompressor(level=3).compress(frames.data)))
