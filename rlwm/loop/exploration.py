"""Random actions that are held for a while, which get further than a new one at every step."""

import numpy as np

from rlwm.loop.config import ExplorationConfig


class Explorer:
    """Decides, for one env, when a random action takes over from the policy."""

    def __init__(
        self, config: ExplorationConfig, action_count: int, rng: np.random.Generator, always: bool
    ) -> None:
        self._action_count, self._rng = action_count, rng
        self._chance = 1.0 if always else config.epsilon
        weights = np.arange(1, config.max_hold + 1) ** -2.0
        self._hold_quantiles = np.cumsum(weights)[:-1] / weights.sum()
        self._action = self._steps_left = 0

    def next_action(self) -> int | None:
        """The random action for this step, or None to leave it to the policy."""
        if not self._steps_left:
            if self._rng.random() >= self._chance:
                return None
            self._action = int(self._rng.integers(self._action_count))
            self._steps_left = 1 + int(np.searchsorted(self._hold_quantiles, self._rng.random()))
        self._steps_left -= 1
        return self._action
