"""The three seams: batch envs, world models and agents.

Every `seed` is an int32 tensor of shape [2] for TensorFlow's stateless random functions. Nothing
may draw from any other source, or a resumed run would differ from a straight one.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

from rlwm.core.types import (
    Array,
    Arrays,
    Clip,
    Decision,
    EnvSpec,
    Imagined,
    Links,
    Metrics,
    State,
    Step,
    Tensor,
    Trajectory,
    Windows,
)


class BatchEnv(Protocol):
    """B copies of a game. Each copy's course depends only on its own seed and actions."""

    spec: EnvSpec

    def reset(self, seeds: Sequence[int]) -> Array:
        """Start a new game in every copy. Returns the first observations, [B, ...]."""

    def step(self, actions: Array) -> Step:
        """Apply `actions`, [B], and restart the copies whose episode ends."""

    def close(self) -> None: ...


class Footage(Protocol):
    """The training part of the real experience, as `Observer.prepare` sees it."""

    def __len__(self) -> int:
        """The number of frames."""

    def clips(self) -> Iterator[Clip]:
        """All of it, in the order of its arrival."""


class Observer(Protocol):
    """Turns frames into what the agent sees. Model-free training needs no more than this."""

    context: int
    """How many frames it remembers. A real state is built afresh from that many."""

    feature_spec: Any
    """A `tf.TensorSpec` for the features of one env. Fixed for a run."""

    encoding_version: int
    """Raised when encodings change. Cached ones are then dropped and functions traced again."""

    def prepare(self, experience: Footage) -> None:
        """Fit whatever needs no gradient.

        A model is asked before an iteration's first update, and perception after every rollout.
        """

    def encode(self, frames: Array, previous: Array | None) -> Array:
        """Consecutive frames of one episode, [T, ...], to their encodings, [T, ...]. Host code.

        `previous` is the encoding of the frame before them, or None at the episode's start.
        """

    def initial_state(self, batch_size: int) -> State:
        """A blank state, of the shapes that `observe` returns."""

    def observe(self, state: State, encoding: Tensor, action: Tensor, is_first: Tensor) -> State:
        """Take in a real frame's encoding [B, ...] and the action [B] that led to it.

        Rows with `is_first` set forget their past. One that samples adds a parameter `seed`.
        """

    def features(self, state: State) -> Tensor:
        """The agent's input, [B, *feature_spec.shape]."""

    def get_arrays(self) -> Arrays:
        """Everything that was learned or prepared."""

    def set_arrays(self, arrays: Arrays) -> None: ...


@runtime_checkable
class RunsOnHost(Protocol):
    """An observer or an agent whose functions take and give NumPy arrays, and are not compiled.

    For a small network that is several times as fast as a call into TensorFlow. It cannot dream.
    """

    runs_on_host: Literal[True]


@runtime_checkable
class FiniteMemory(Protocol):
    """An observer that never samples, and whose state holds nothing older than `context` frames.

    A game's state can then be carried from step to step, which is quicker than building it afresh.
    """

    finite_memory: Literal[True]


@runtime_checkable
class StacksFrames(Protocol):
    """An observer whose features are its last few encodings, so a replay stores each frame once."""

    stacked_frames: int
    """How many are joined along their last axis, oldest first. 0 if its settings rule that out."""


def stacked_frames(observer: Observer) -> int:
    return observer.stacked_frames if isinstance(observer, StacksFrames) else 0


@runtime_checkable
class KeepsGraphs(Protocol):
    """An observer whose traced functions outlast some changes of its encoding."""

    graph_version: int
    """They are traced again when this changes, in place of `encoding_version`."""


class WorldModel(Observer, Protocol):
    """A learned simulator. Built as `Class(config, env_spec)`, with all its weights."""

    targets: int
    """How many frames follow the context in a training window."""

    @property
    def trainable_variables(self) -> Sequence[Any]: ...

    def imagine(self, state: State, action: Tensor, seed: Tensor) -> Imagined:
        """Dream one step. A pure tensor function."""

    def render(self, state: State) -> Array:
        """The frames [B, *observation_shape] that the states stand for. Host code."""

    def loss(self, windows: Windows, step: Tensor, seed: Tensor) -> dict[str, Tensor]:
        """Named scalar terms, each a mean over the batch. Their sum is minimised.

        A term with a `/` in its name is only logged.

        `step` counts the updates so far, as a float32 scalar.
        """


@runtime_checkable
class BoundsRewards(Protocol):
    """A world model that can dream only rewards within a range."""

    def cover_rewards(self, low: float, high: float) -> None:
        """Widen that range to hold these. Told of the replay's extremes before each fit."""


class Policy(Protocol):
    """The part of an agent that playing needs."""

    def act(self, features: Tensor, noise: Tensor, temperature: Tensor) -> Decision:
        """Choose actions. A pure tensor function, so that a whole dream compiles.

        `noise` is [B, A], uniform in (0, 1), and is the only randomness. Temperature 1 is the
        policy as it trains, and 0 its best guess.
        """


class Agent(Policy, Protocol):
    """A learner. Built as `Class(config, env_spec, feature_spec)`, with all its weights."""

    def learn(self, trajectory: Trajectory, progress: float, seed: Tensor) -> Metrics:
        """Update from a trajectory. `progress` is the share of the run that is done."""

    def get_arrays(self) -> Arrays:
        """Weights, optimizer slots and counters."""

    def set_arrays(self, arrays: Arrays) -> None: ...


@runtime_checkable
class Critic(Protocol):
    """An agent that knows what a state is worth, so that the planner can look past its horizon."""

    def value(self, features: Tensor) -> Tensor:
        """[B]. A tensor function."""


@runtime_checkable
class KnowsProbabilities(Protocol):
    """An agent that can state its policy, so that the planner need not sample it."""

    def action_probabilities(self, features: Tensor) -> Tensor:
        """[B, A], the chances with which `act` chooses at temperature 1. A tensor function."""


@runtime_checkable
class Searches(Protocol):
    """An agent with a search of its own in the model, which the planner then runs."""

    def planner_merits(
        self, features: Array, horizon: int, width: int, policy_weight: float
    ) -> Array:
        """[B, A] merits, from paths of `horizon` steps: at most `width` for each action."""


@runtime_checkable
class Discounting(Protocol):
    """An agent's settings that have a discount, which the planner then shares."""

    gamma: float


class States(Protocol):
    """States, numbered in order of arrival and linked to their neighbours in the episode."""

    @property
    def stacked_frames(self) -> int:
        """How many frames the features are a stack of; 1 if they are anything else."""

    def __len__(self) -> int:
        """How many have arrived. The oldest may be forgotten."""

    def links(self, numbers: Array) -> Links: ...

    def features(self, numbers: Array) -> Array:
        """What the agent sees in these states, [N, ...]."""


@runtime_checkable
class Replaying(Protocol):
    """An agent that samples the run's replay."""

    def open_replay(self, real: States) -> None:
        """Called before any learning, with a live view of the run's experience."""


@runtime_checkable
class UsesModel(Protocol):
    """An agent that calls the world model itself."""

    def open_model(self, model: WorldModel) -> None:
        """Called once, before it acts or learns, in a run that has a model."""


@runtime_checkable
class KeepsReplayState(Protocol):
    """An agent with priorities and dreams. They are saved, but workers are sent only weights."""

    replay_capacity: int
    """How many of the newest real states it reads."""

    def forget_dreams(self) -> None:
        """The model that dreamed them is about to change, and perhaps its encoding too."""

    def get_replay(self) -> Arrays: ...

    def set_replay(self, arrays: Arrays) -> None: ...
