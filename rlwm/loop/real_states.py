"""The run's experience as an agent's replay reads it."""

import numpy as np

from rlwm.core.protocols import Observer
from rlwm.core.replay import Links, stacked
from rlwm.core.runtime import PerEncoding
from rlwm.core.types import Array, Tensor, Windows
from rlwm.envs.simulated import observed_state
from rlwm.experience.windows import WindowSource

_OBSERVED_AT_ONCE = 256  # One size, so that one graph serves every request.


class RealStates:
    """Features are built when they are asked for. So no frame is stored a second time, a
    checkpoint need not hold any, and a new encoding applies to all of them at once.
    """

    def __init__(self, experience: WindowSource, observer: Observer) -> None:
        self._experience, self._observer = experience, observer
        self._observed = PerEncoding(observer, self._features_after)

    def __len__(self) -> int:
        return len(self._experience.store)

    def links(self, numbers: Array) -> Links:
        store, signals = self._experience.store, self._experience.signals
        rows = store.rows[numbers]
        return Links(
            store.previous[numbers],
            store.following[numbers],
            rows["action"],
            signals.reward(rows),
            signals.continuation(rows),
        )

    def features(self, numbers: Array) -> Array:
        if hasattr(self._observer, "stacked_frames"):
            return stacked(self._experience.windows(numbers, 0).encoding)
        padded = np.pad(numbers, (0, -len(numbers) % _OBSERVED_AT_ONCE), "edge")
        parts = padded.reshape(-1, _OBSERVED_AT_ONCE)
        features = [self._observed(self._experience.windows(part, 0)) for part in parts]
        return np.concatenate(features)[: len(numbers)]

    def _features_after(self, contexts: Windows) -> Tensor:
        return self._observer.features(observed_state(self._observer, contexts))
