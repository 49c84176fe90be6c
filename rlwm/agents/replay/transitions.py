"""Transitions of several steps, cut from linked states."""

from typing import NamedTuple

import numpy as np

from rlwm.core.replay import States
from rlwm.core.types import Array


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
