"""The training part of the experience, as `WorldModel.prepare` sees it."""

from collections.abc import Iterator

import numpy as np

from rlwm.core.types import Clip
from rlwm.experience.split import Part
from rlwm.experience.windows import WindowSource


class TrainingFootage:
    def __init__(self, source: WindowSource) -> None:
        self._store, self._signals = source.store, source.signals

    def __len__(self) -> int:
        return int(np.count_nonzero(self._store.part == Part.TRAINING))

    def clips(self) -> Iterator[Clip]:
        for start, frames in self._store.runs():
            if self._store.part[start] == Part.TRAINING:
                rows = self._store.rows[start : start + len(frames)]
                yield Clip(frames, rows["action"], self._signals.continuation(rows) == 0)
