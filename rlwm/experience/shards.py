"""Experience on disk: one immutable file of pieces for each collection phase."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rlwm.core.errors import InputError
from rlwm.core.files import DamagedFileError, read_arrays, write_arrays
from rlwm.experience.pieces import Piece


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
