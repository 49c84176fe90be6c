"""Draws transitions from the newest states, evenly or by priority."""

import numpy as np

from rlwm.agents.replay.config import ReplayAgentConfig
from rlwm.agents.replay.transitions import Transitions, look_ahead
from rlwm.core.replay import States
from rlwm.core.types import Array, Arrays


class Replay:
    """A step is named by the state that it led to. Its priority is 1 until it is given another."""

    def __init__(self, states: States, config: ReplayAgentConfig) -> None:
        self._states, self._config = states, config
        self._priorities = np.zeros(config.replay_capacity, np.float32)  # A ring.
        self._known = 0

    @property
    def is_empty(self) -> bool:
        return not self._in_use.any()

    def catch_up(self) -> None:
        """Admit the states that have arrived, at the highest priority there is."""
        capacity, arrived = len(self._priorities), len(self._states)
        numbers = np.arange(max(self._known, arrived - capacity), arrived)
        is_step = self._states.links(numbers).previous != numbers
        self._priorities[numbers % capacity] = is_step * (self._in_use.max(initial=0) or 1)
        self._known = arrived

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """The numbers of `count` steps."""
        # One draw serves many updates, so a sum over all steps costs less than keeping a tree.
        totals = np.cumsum(self._in_use, dtype=np.float64)
        places = np.searchsorted(totals, rng.random(count) * totals[-1], side="right")
        newest = self._known - 1
        return newest - (newest - places) % len(self._priorities)

    def transitions(self, numbers: Array) -> Transitions:
        states, links = self._states, self._states.links(numbers)
        ahead = look_ahead(states, numbers, self._config.n_steps, self._config.gamma)
        return Transitions(
            states.features(links.previous),
            links.action,
            ahead.reward,
            ahead.discount,
            states.features(ahead.last),
            self._priorities[numbers % len(self._priorities)],
        )

    def prioritize(self, numbers: Array, priorities: Array) -> None:
        self._priorities[numbers % len(self._priorities)] = priorities

    def get_arrays(self) -> Arrays:
        return {"priorities": self._in_use.copy(), "known": np.array(self._known)}

    def set_arrays(self, arrays: Arrays) -> None:
        self._known = int(arrays["known"])
        self._in_use[:] = arrays["priorities"]

    @property
    def _in_use(self) -> Array:
        return self._priorities[: self._known]
