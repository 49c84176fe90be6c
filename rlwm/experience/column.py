"""An array that is appended to in time that does not grow with its length."""

import numpy as np
from numpy.typing import DTypeLike

from rlwm.core.types import Array


class Column:
    """The first values decide its dtype and the shape of an entry. Until then it has `dtype`."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.values = self._room = np.zeros(0, dtype)

    def __len__(self) -> int:
        return len(self.values)

    def extend(self, more: Array) -> None:
        old, new = len(self), len(self) + len(more)
        if new > len(self._room) or not old:
            self._room = np.empty((new + new // 2, *more.shape[1:]), more.dtype)
            if old:
                self._room[:old] = self.values
        self._room[old:new] = more
        self.values = self._room[:new]
