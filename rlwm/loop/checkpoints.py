"""Checkpoints: one file of arrays each, written aside and then renamed."""

import json
import logging
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rlwm.core.errors import InputError, RunError
from rlwm.core.files import DamagedFileError, read_arrays, write_arrays
from rlwm.core.types import Arrays
from rlwm.loop.config import CheckpointConfig
from rlwm.loop.migrations import migrated_position
from rlwm.loop.position import Position

log = logging.getLogger(__name__)

_NAME = re.compile(r"(\d+)-iteration(\d+)-(collect|fit|dream|end)\.npz")


class Checkpoint(NamedTuple):
    position: Position
    arrays: Arrays


class _File(NamedTuple):
    serial: int
    iteration: int
    ends_iteration: bool
    path: Path


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def save(self, checkpoint: Checkpoint, config: CheckpointConfig) -> None:
        position, arrays = checkpoint
        for name, array in arrays.items():
            if array.dtype.kind == "f" and np.isnan(array).any():
                raise RunError(
                    f"The weights ({name}) are no longer finite. The last checkpoint is intact. "
                    "Start a new run with a lower learning rate."
                )
        serial = max((file.serial for file in self._files()), default=0) + 1
        text = np.frombuffer(position.model_dump_json().encode(), np.uint8)
        name = f"{serial:06d}-iteration{position.iteration}-{position.phase}.npz"
        write_arrays(self.folder / name, {"position": text, **arrays})
        self._prune(config)

    def latest(self, *, set_damaged_aside: bool = False) -> Checkpoint | None:
        """The newest checkpoint that is whole, or None if the run has saved none."""
        damaged = []
        for file in reversed(self._files()):
            try:
                checkpoint = _read(file.path)
            except DamagedFileError:
                damaged.append(file.path)
                continue
            for path in damaged:
                log.warning("%s is damaged. Falling back to %s.", path, file.path.name)
                if set_damaged_aside:
                    path.replace(path.with_suffix(".damaged"))
            return checkpoint
        if damaged:
            raise InputError(
                f"Every checkpoint in {self.folder} is damaged. Restore one from a copy, "
                "or train again in a new folder."
            )
        return None

    def iterations(self) -> list[int]:
        """The finished iterations whose checkpoint is kept."""
        return sorted({file.iteration for file in self._files() if file.ends_iteration})

    def after(self, iteration: int) -> Checkpoint:
        for file in reversed(self._files()):
            if file.ends_iteration and file.iteration == iteration:
                try:
                    return _read(file.path)
                except DamagedFileError as error:
                    raise InputError(f"{error}. Choose another iteration.") from error
        kept = ", ".join(map(str, self.iterations())) or "none"
        raise InputError(f"{self.folder} has no checkpoint of iteration {iteration}. Kept: {kept}.")

    def _files(self) -> list[_File]:
        matches = [(_NAME.fullmatch(path.name), path) for path in self.folder.glob("*.npz")]
        return sorted(_File(int(m[1]), int(m[2]), m[3] == "end", path) for m, path in matches if m)

    def _prune(self, config: CheckpointConfig) -> None:
        newest_first = self._files()[::-1]
        ends = [file for file in newest_first if file.ends_iteration][: config.keep_iterations]
        for file in newest_first[config.keep_latest :]:
            if file not in ends:
                file.path.unlink()


def _read(path: Path) -> Checkpoint:
    arrays = read_arrays(path)
    if "position" not in arrays:
        raise DamagedFileError(f"{path} is not a checkpoint")
    position = migrated_position(json.loads(arrays.pop("position").tobytes()))
    return Checkpoint(Position.model_validate(position), arrays)
