"""Settings of the agents."""

import math
from itertools import pairwise
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rlwm.core.config import AgentConfig, OptimizerConfig
from rlwm.core.errors import InputError
from rlwm.core.settings import Settings
from rlwm.core.types import Cost, EnvSpec

StepCount = Annotated[int, Field(ge=1, le=100)]


class ConvConfig(Settings):
    """One convolution, followed by ReLU."""

    filters: PositiveInt
    kernel: PositiveInt
    stride: PositiveInt
    padding: Literal["same", "valid"] = "same"

    def output_size(self, size: int) -> int:
        """Of a side that is `size` pixels long."""
        if self.padding == "same":
            return math.ceil(size / self.stride)
        if size < self.kernel:
            raise InputError(
                f"agent.network.convolutions: a kernel of {self.kernel} does not fit into the "
                f"{size} pixels that are left. Use larger frames, fewer layers or padding: same."
            )
        return (size - self.kernel) // self.stride + 1


class NetworkConfig(Settings):
    """The agent's hidden layers. The features' shape decides which are built."""

    convolutions: tuple[ConvConfig, ...] = (ConvConfig(filters=32, kernel=5, stride=2),) * 2
    """For images: the start of one trunk that all outputs share."""
    trunk_units: PositiveInt = 128
    """For images and tables: the dense layer that ends the trunk."""
    row_units: PositiveInt = 64
    """For tables, such as blobs: a dense layer on each row, whose maxima start the trunk."""
    tower_units: tuple[PositiveInt, ...] = (128, 128)
    """For vectors: dense layers. PPO has one such tower for its policy and one for its value."""
    layer_norm: bool = False
    """Normalise each dense layer's output. Without it, most units fall silent in a long run."""
    init_gain: PositiveFloat = 1.5
    """The gain of the hidden layers' orthogonal initialisation."""


class PPOConfig(AgentConfig):
    """Proximal policy optimisation (Schulman et al. 2017)."""

    action_kinds: ClassVar = ("discrete", "continuous")

    name: str = "ppo"
    gamma: float = Field(default=0.99, ge=0, le=1)
    """The discount."""
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    """How far advantages look ahead before they trust the value."""
    clip: PositiveFloat = 0.2
    """How far from 1 the probability ratio may go and still gain."""
    entropy_weight: NonNegativeFloat = 0.01
    """The bonus for an undecided policy."""
    final_entropy_share: float = Field(default=1.0, ge=0, le=1)
    """That bonus falls linearly over the run to this share of itself."""
    value_weight: NonNegativeFloat = 1.0
    """The weight of the squared value error."""
    normalize_values: bool = False
    """Learn values relative to their running mean and deviation, which suits any size of reward."""
    advantage_floor: PositiveFloat = 1e-8
    """Advantages are divided by their deviation, or by this if it is larger."""
    passes: PositiveInt = 3
    """Passes over each trajectory."""
    minibatch_size: PositiveInt = 256
    """Steps per update."""
    final_rate_share: float = Field(default=1.0, ge=0, le=1)
    """The learning rate falls linearly over the run to this share of itself."""
    random_shift: NonNegativeInt = 0
    """Images are moved by up to this many pixels at each update; 0 leaves them."""
    encoder: Literal["own", "frozen", "shared"] = "own"
    """The pixel model's encoder can replace the convolutions. If `shared`, PPO trains it too."""
    optimizer: OptimizerConfig = OptimizerConfig(learning_rate=5e-4, max_gradient_norm=0.5)
    network: NetworkConfig = NetworkConfig()

    def cost(self, env: EnvSpec, feature_shape: tuple[int, ...]) -> Cost | None:
        check_shiftable(feature_shape, self.random_shift)
        if self.encoder != "own":
            return None
        torso = torso_sizes(self.network, feature_shape)
        head = (torso[-1][1] if torso else feature_shape[0], env.action_count + 1, 1)
        layers = [*torso * (2 if len(feature_shape) == 1 else 1), head]
        deviations = len(env.action_bounds)
        forward = 2.0 * sum(inputs * outputs * places for inputs, outputs, places in layers)
        activations = sum(outputs * places for _, outputs, places in layers)
        return Cost(
            parameters=deviations + sum((inputs + 1) * outputs for inputs, outputs, _ in layers),
            step_flop=forward,
            learning_flop=forward * (1 + 3 * self.passes),
            working_bytes=8 * self.minibatch_size * (activations + math.prod(feature_shape)),
        )


class DistributionConfig(Settings):
    """The evenly spaced returns whose chances are predicted (Bellemare et al. 2017)."""

    atoms: int = Field(default=51, ge=2)
    """How many there are."""
    max_return: PositiveFloat = 10.0
    """They run from minus this to this. A larger discounted return counts as this."""


class ReplayAgentConfig(AgentConfig):
    """Steps are counted over all envs, real and dreamed alike, as the agent is given them."""

    gamma: float = Field(default=0.99, gt=0, le=1)
    """The discount."""
    n_steps: StepCount = 1
    """Rewards that a target sums before it trusts the value."""
    batch_size: int = Field(default=64, ge=2)
    """Transitions per update."""
    replay_capacity: PositiveInt = 100_000
    """The newest frames that are replayed: this many real ones, and as many dreamed ones."""
    warmup_steps: NonNegativeInt = 1000
    """Steps of random play before the first update."""
    real_steps_per_update: PositiveFloat = 4.0
    """An update from the real replay follows this many real steps. It may be below 1."""
    dream_steps_per_update: PositiveFloat = 32.0
    """The same for dreamed steps and the dreamed replay."""
    target_period: PositiveInt = 100
    """Updates between copies of the network to the target network."""
    final_epsilon: float = Field(default=0.01, ge=0, le=1)
    """The chance of a random action falls from 1 to this. Temperature multiplies it."""
    epsilon_decay_steps: PositiveInt = 10_000
    """The steps after the warm-up that this fall takes."""

    def epsilon_after(self, steps: int) -> float:
        share = min(self._past_warmup(steps) / self.epsilon_decay_steps, 1.0)
        return (1 - share) + share * self.final_epsilon

    def updates_by(self, steps: int, steps_per_update: float) -> int:
        return int(self._past_warmup(steps) / steps_per_update)

    def _past_warmup(self, steps: int) -> int:
        return max(steps - self.warmup_steps, 0)


def check_shiftable(feature_shape: tuple[int, ...], pixels: int) -> None:
    if pixels and len(feature_shape) != 3:
        raise InputError(
            f"agent.random_shift={pixels} moves images, but the agent sees features of shape "
            f"{feature_shape}. Set agent.random_shift=0."
        )


def torso_sizes(
    network: NetworkConfig, feature_shape: tuple[int, ...]
) -> list[tuple[int, int, int]]:
    """Inputs, outputs and the number of places it is applied, for each hidden layer."""
    if len(feature_shape) == 1:
        return [(*pair, 1) for pair in pairwise((feature_shape[0], *network.tower_units))]
    if len(feature_shape) == 2:
        rows, units = feature_shape[0], network.trunk_units
        return [(feature_shape[1], network.row_units, rows), (network.row_units, units, 1)]
    height, width, channels = feature_shape
    layers = []
    for conv in network.convolutions:
        height, width = conv.output_size(height), conv.output_size(width)
        layers.append((conv.kernel**2 * channels, conv.filters, height * width))
        channels = conv.filters
    return [*layers, (height * width * channels, network.trunk_units, 1)]
