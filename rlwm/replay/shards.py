"""Real steps as they are recorded and saved: compressed pieces, in immutable files of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from rlwm.core.errors import InputError
from rlwm.core.files import DamagedFileError, read_arrays, write_arrays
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


def shard_path(folder: Path, number: int) -> Path:
    return folder / f"{number:06d}.npz"


def write_shard(path: Path, pieces: Sequence[Piece]) -> None:
    write_arrays(
        path,
        {
            "env": np.array([piece.env for piece in pieces]),
            "row_count": np.array([len(piece.rows) for piece in pieces]),
            "byte_count": np.array([len(piece.compressed) for piece in pieces]),
            "frame_shape": np.array(pieces[0].frame_shape),
            "rows": np.concatenate([piece.rows for piece in pieces]),
            "frames": np.frombuffer(b"".join(piece.compressed for piece in pieces), np.uint8),
        },
    )


def read_shard(path: Path) -> list[Piece]:
    try:
        shard = read_arrays(path)
    except (DamagedFileError, FileNotFoundError) as error:
        raise InputError(
            f"{path} is {'damaged' if path.exists() else 'missing'}, and this needs the run's "
            "experience. Restore the file from a copy. `rlwm evaluate` works without it."
        ) from error
    rows = np.split(shard["rows"], np.cumsum(shard["row_count"])[:-1])
    frames = np.split(shard["frames"], np.cumsum(shard["byte_count"])[:-1])
    shape = tuple(shard["frame_shape"].tolist())
    return [
        Piece(env, its_rows, shape, its_frames.tobytes())
        for env, its_rows, its_frames in zip(shard["env"].tolist(), rows, frames, strict=True)
    ]
