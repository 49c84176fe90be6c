"""Settings of the agents."""

import math

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from rlwm.core.config import AgentConfig, OptimizerConfig
from rlwm.core.settings import Settings
from rlwm.core.types import Cost, EnvSpec


class ConvConfig(Settings):
    """One convolution, with "same" padding and ReLU."""

    filters: PositiveInt
    kernel: PositiveInt
    stride: PositiveInt


class NetworkConfig(Settings):
    """The policy and value network. The features' shape decides which of the two is built."""

    convolutions: tuple[ConvConfig, ...] = (ConvConfig(filters=32, kernel=5, stride=2),) * 2
    """For frames: the start of one trunk that policy and value share."""
    trunk_units: PositiveInt = 128
    """For frames: the dense layer that ends the trunk."""
    tower_units: tuple[PositiveInt, ...] = (128, 128)
    """For vectors: the layers of two separate towers."""
    init_gain: PositiveFloat = 1.5
    """The gain of the hidden layers' orthogonal initialisation."""


class PPOConfig(AgentConfig):
    """Proximal policy optimisation (Schulman et al. 2017)."""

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
    advantage_floor: PositiveFloat = 1e-8
    """Advantages are divided by their deviation, or by this if it is larger."""
    passes: PositiveInt = 3
    """Passes over each trajectory."""
    minibatch_size: PositiveInt = 256
    """Steps per update."""
    final_rate_share: float = Field(default=1.0, ge=0, le=1)
    """The learning rate falls linearly over the run to this share of itself."""
    optimizer: OptimizerConfig = OptimizerConfig(learning_rate=5e-4, max_gradient_norm=0.5)
    network: NetworkConfig = NetworkConfig()

    def cost(self, env: EnvSpec, feature_shape: tuple[int, ...]) -> Cost:
        layers = _layer_sizes(self.network, feature_shape, env.action_count)
        forward = 2.0 * sum(inputs * outputs * places for inputs, outputs, places in layers)
        activations = sum(outputs * places for _, outputs, places in layers)
        return Cost(
            parameters=sum((inputs + 1) * outputs for inputs, outputs, _ in layers),
            step_flop=forward,
            learning_flop=forward * (1 + 3 * self.passes),
            working_bytes=8 * self.minibatch_size * (activations + math.prod(feature_shape)),
        )


def _layer_sizes(
    network: NetworkConfig, feature_shape: tuple[int, ...], actions: int
) -> list[tuple[int, int, int]]:
    """Inputs, outputs and the number of places it is applied, for each layer."""
    if len(feature_shape) == 1:
        widths = [feature_shape[0], *network.tower_units]
        tower = [(widths[i], widths[i + 1], 1) for i in range(len(widths) - 1)]
        return [*tower, *tower, (widths[-1], actions + 1, 1)]
    height, width, channels = feature_shape
    layers = []
    for conv in network.convolutions:
        height, width = math.ceil(height / conv.stride), math.ceil(width / conv.stride)
        layers.append((conv.kernel**2 * channels, conv.filters, height * width))
        channels = conv.filters
    units = network.trunk_units
    return [*layers, (height * width * channels, units, 1), (units, actions + 1, 1)]
