"""How value learners draw from real or dreamed states: as transitions, or as sequences."""

from typing import NamedTuple

import numpy as np

from rlwm.core.protocols import States
from rlwm.core.types import Array, Arrays


class Transitions(NamedTuple):
    """The target for `action` is `reward + discount * value(later_features)`."""

    features: Array  # [N, ...]
    action: Array  # [N] int32
    reward: Array  # [N] float32
    discount: Array  # [N] float32
    later_features: Array  # [N, ...]
    priority: Array  # [N] float32, in proportion to the chance of being drawn


class Lookahead(NamedTuple):
    reward: Array  # [N] float32, the discounted sum
    discount: Array  # [N] float32, of what comes after it
    last: Array  # [N] the state that it stops in


def look_ahead(states: States, arrivals: Array, steps: int, gamma: float) -> Lookahead:
    """Up to `steps` steps, of which the first is the one that led to the states `arrivals` [N].

    A game over sets the discount to 0. Where the links just stop, as at a time limit or the end
    of a dream, the sum is shorter and keeps its discount, so that the last state bootstraps.
    """
    reward, discount = np.zeros(len(arrivals), np.float32), np.ones(len(arrivals), np.float32)
    last = upcoming = arrivals
    going = np.ones(len(arrivals), bool)
    for _ in range(steps):
        last, links = upcoming, states.links(upcoming)
        reward += going * discount * links.reward
        discount *= np.where(going, gamma * links.continuation, 1)
        upcoming, going = links.following, links.following != last
    return Lookahead(reward, discount, last)


class TransitionSampler:
    """Draws from the newest `capacity` states, evenly or by priority.

    A step is named by the state that it led to. Its priority is 1 until it is given another.
    """

    def __init__(self, states: States, capacity: int, n_steps: int, gamma: float) -> None:
        self._states, self._n_steps, self._gamma = states, n_steps, gamma
        self._priorities = np.zeros(capacity, np.float32)  # A ring.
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
        ahead = look_ahead(states, numbers, self._n_steps, self._gamma)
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


class Sequences(NamedTuple):
    """T steps from each of B states. Past the end of its episode, a sequence repeats its state."""

    features: Array  # [T + 1, B, ...]
    action: Array  # [T, B] int32
    reward: Array  # [T, B] float32
    continuation: Array  # [T, B] float32
    valid: Array  # [T, B] bool


def sequences(states: States, starts: Array, length: int) -> Sequences:
    """The `length` steps that follow each of the states `starts` [B]."""
    rows = [starts]
    for _ in range(length):
        rows.append(states.links(rows[-1]).following)
    numbers = np.stack(rows)
    features, steps = states.features(numbers.ravel()), states.links(numbers[1:])
    return Sequences(
        features.reshape(*numbers.shape, *features.shape[1:]),
        steps.action,
        steps.reward,
        steps.continuation,
        valid=numbers[1:] != numbers[:-1],
    )
