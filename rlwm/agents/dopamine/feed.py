"""Stands in for Dopamine's replay buffer."""

import numpy as np

from rlwm.agents.dopamine.library import ReplayElement
from rlwm.core.types import Array
from rlwm.replay.sampling import Transitions


class Feed:
    """Holds one batch, which is what the agent's next training step samples."""

    add_count = 1  # Its agent trains once this is above 0.

    def __init__(self, full_discount: float) -> None:
        self._full_discount = full_discount

    def load(self, batch: Transitions) -> None:
        self.priorities = batch.priority
        self._elements = {
            "state": batch.features,
            "action": batch.action,
            "reward": batch.reward,
            "next_state": batch.later_features,
            # Dopamine discounts by gamma^n * (1 - terminal). This makes that the batch's own
            # discount, also for the shorter sums before a cut.
            "terminal": 1 - batch.discount / self._full_discount,
            "indices": np.arange(len(batch.action)),
            "sampling_probabilities": batch.priority,
        }

    def sample_transition_batch(self) -> tuple[Array, ...]:
        return tuple(self._elements.values())

    def get_transition_elements(self) -> list[ReplayElement]:
        return [ReplayElement(name, x.shape, x.dtype) for name, x in self._elements.items()]

    def set_priority(self, indices: Array, priorities: Array) -> None:
        self.priorities = priorities
