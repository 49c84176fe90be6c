"""The records that pass between envs, world models and agents.

Shapes: T time, B batch, W window length, A number of actions.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = dict[str, Array]
Metrics: TypeAlias = dict[str, float]
# A `tf.Tensor`. Named here so that annotations do not import TensorFlow.
Tensor: TypeAlias = Any
# A nest of tensors, each with a leading batch axis.
State: TypeAlias = Any


@dataclass(frozen=True)
class EnvSpec:
    """What a model or an agent needs to know about a game."""

    observation_shape: tuple[int, ...]  # height, width, channels; uint8
    action_names: tuple[str, ...]

    @property
    def action_count(self) -> int:
        return len(self.action_names)


class Step(NamedTuple):
    """What one action in each of B envs led to. An env that ended has already restarted."""

    observation: Array  # [B, ...] what to act on next: a first frame where an episode ended
    reward: Array  # [B] float32, unclipped
    terminated: Array  # [B] bool, game over
    truncated: Array  # [B] bool, stopped by a limit; never set together with `terminated`
    life_lost: Array  # [B] bool
    final_observation: Array  # [B, ...] what the action led to, before any restart

    @property
    def ended(self) -> Array:
        return np.logical_or(self.terminated, self.truncated)


class Windows(NamedTuple):
    """Runs of W consecutive frames, each from one episode: `context` frames, then targets.

    Position w holds a frame together with the action, reward and continuation that led *to* it.
    Where the context reaches back past the episode's start, the first frame is repeated with
    `is_first` set. Where the targets run past its end, the last frame is repeated with `valid`
    cleared. The first target is always valid.
    """

    encoding: Tensor  # [B, W, ...]
    action: Tensor  # [B, W] int32; 0 at a first frame
    reward: Tensor  # [B, W] float32, as the agent is to see it (clipped if the env says so)
    continuation: Tensor  # [B, W] float32, 0 where the action ended the episode for the agent
    is_first: Tensor  # [B, W] bool
    valid: Tensor  # [B, W] bool


class Imagined(NamedTuple):
    """One step of a dream."""

    state: State
    reward: Tensor  # [B] float32
    continuation: Tensor  # [B] float32, the chance that the episode goes on


class Decision(NamedTuple):
    """What a policy chose."""

    action: Tensor  # [B] int32
    log_prob: Tensor  # [B] float32, of that action under the policy


class Trajectory(NamedTuple):
    """T steps in each of B envs. Its end is a cut, not an ending: `features[T]` bootstraps.

    In the real game an episode that ends at step t is followed by the next one's first features
    at t + 1. A dream never restarts: it goes on with the chance given by `continuation`.
    """

    features: Tensor  # [T + 1, B, ...]
    action: Tensor  # [T, B] int32
    log_prob: Tensor  # [T, B] float32
    reward: Tensor  # [T, B] float32
    continuation: Tensor  # [T, B] float32, 0 at a game over and 1 at a time limit
    truncated: Tensor  # [T, B] bool
    final_features: Tensor  # [K, ...] what the K truncated steps led to, in row-major order
    dreamed: bool


class Cost(NamedTuple):
    """The size of a network, worked out from its settings for `train --dry-run`."""

    parameters: int
    step_flop: float  # one imagined step, or one decision, for one env
    learning_flop: float  # a model's one update; an agent's learning from one step
    working_bytes: int  # activations held during an update
    encoding_bytes: int = 0  # one frame as a model caches it
    feature_shape: tuple[int, ...] = ()  # what a model shows the agent
