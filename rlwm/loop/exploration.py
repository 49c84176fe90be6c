"""Random actions that are held for a while, which get further than a new one at every step."""

import math

import numpy as np

from rlwm.core.types import Action, EnvSpec
from rlwm.envs.actions import uniform_actions
from rlwm.loop.config import ExplorationConfig


class Explorer:
    """Decides, for one env, when a random action takes over from the policy."""

    def __init__(
        self, config: ExplorationConfig, spec: EnvSpec, rng: np.random.Generator, always: bool
    ) -> None:
        self._spec, self._rng = spec, rng
        self._chance = 1.0 if always else config.epsilon
        weights = np.arange(1, config.max_hold + 1) ** -2.0
        self._hold_quantiles = np.cumsum(weights)[:-1] / weights.sum()
        self._action: Action = 0
        self._steps_left = 0

    @property
    def log_prob(self) -> float:
        """Of any random action. For a continuous one it is a density."""
        if self._spec.action_kind == "discrete":
            return -math.log(self._spec.action_count)
        return -sum(math.log(high - low) for low, high in self._spec.action_bounds)

    def next_action(self) -> Action | None:
        """The random action for this step, or None to leave it to the policy."""
        if not self._steps_left:
            if self._rng.random() >= self._chance:
                return None
            self._action = self._draw()
            self._steps_left = 1 + int(np.searchsorted(self._hold_quantiles, self._rng.random()))
        self._steps_left -= 1
        return self._action

    def _draw(self) -> Action:
        if self._spec.action_kind == "discrete":
            return int(self._rng.integers(self._spec.action_count))
        return uniform_actions(self._spec, self._rng.random(self._spec.action_count))
