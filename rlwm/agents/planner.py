"""Flat Monte Carlo search: play rollouts after each first action, and take the one that pays best.

Shapes: N rollouts, T steps, A actions.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from rlwm.core.types import Array

_SCALE_WINDOW = 30  # decisions
_LEAST_SCALE = 1e-3


class Rollouts(NamedTuple):
    """N futures of one state."""

    reward: Array  # [T, N]
    continuation: Array  # [T, N] the chance that the episode goes on after each step
    value: Array  # [N] of the state that each ends in


def discounted_returns(rollouts: Rollouts, gamma: float) -> Array:
    """[N]. The step that ends an episode still pays, and nothing after it does."""
    total = np.asarray(rollouts.value, np.float64)
    for reward, continuation in zip(
        rollouts.reward[::-1], rollouts.continuation[::-1], strict=True
    ):
        total = reward + gamma * continuation * total
    return total


def uct_bonus(prior: Array, visits: Array) -> Array:
    """[A], from the policy's chances and the number of rollouts that began with each action."""
    return prior * np.sqrt(math.log(visits.sum()) / (1 + visits))


class Chooser:
    """Decides for one episode. Returns are measured against how much they have varied of late."""

    def __init__(self, uct_weight: float) -> None:
        self._uct_weight, self._best_returns = uct_weight, deque[float](maxlen=_SCALE_WINDOW)

    def merits(self, first_actions: Array, returns: Array, prior: Array) -> Array:
        """[A], from [N] first actions and returns. Every action must have been tried."""
        visits = np.bincount(first_actions, minlength=len(prior))
        means = np.bincount(first_actions, returns, len(prior)) / visits
        self._best_returns.append(means.max())
        scale = max(float(np.std(self._best_returns)), _LEAST_SCALE)
        return means / scale + self._uct_weight * uct_bonus(prior, visits)
