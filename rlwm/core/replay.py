"""What passes between the loop and an agent that learns from a replay of past steps."""

from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from rlwm.core.types import Array, Arrays


class Links(NamedTuple):
    """N states, each with the step that led to it. One with no neighbour links to itself."""

    previous: Array  # [N] int64
    following: Array  # [N] int64
    action: Array  # [N] int32
    reward: Array  # [N] float32
    continuation: Array  # [N] float32, 0 where the step ended the episode for the agent


class States(Protocol):
    """States, numbered in order of arrival and linked to their neighbours in the episode."""

    def __len__(self) -> int:
        """How many have arrived. The oldest may be forgotten."""

    def links(self, numbers: Array) -> Links: ...

    def features(self, numbers: Array) -> Array:
        """What the agent sees in these states, [N, ...]."""


@runtime_checkable
class Replaying(Protocol):
    """An agent with a replay. That is apart from its weights, which are all that acting needs."""

    replay_capacity: int
    """How many of the newest real states it reads."""

    def open_replay(self, real: States, stacked_frames: int) -> None:
        """Called before any learning. `real` is a live view of the run's experience."""

    def forget_dreams(self) -> None:
        """The model that dreamed them is about to change, and perhaps its encoding too."""

    def get_replay(self) -> Arrays:
        """All of the replay that is not in the run's experience."""

    def set_replay(self, arrays: Arrays) -> None: ...


def stacked(frames: Array) -> Array:
    """Runs of frames [N, K, ..., C] as stacks [N, ..., K * C], oldest first."""
    return np.concatenate(list(frames.swapaxes(0, 1)), -1)
