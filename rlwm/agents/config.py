"""Settings of the agents. Free of TensorFlow."""

import math
from importlib.util import find_spec
from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rlwm.core.errors import InputError
from rlwm.core.settings import ComponentConfig, OptimizerConfig, Settings, Share
from rlwm.core.types import EnvSpec

StepCount = Annotated[int, Field(ge=1, le=100)]


class AgentConfig(ComponentConfig):
    """The base of an agent's settings."""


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


class DreamerConfig(AgentConfig):
    """DreamerV3's actor and critic (Hafner et al. 2023). Each batch of dreams is one update."""

    action_kinds: ClassVar = ("discrete", "continuous")

    name: str = "dreamer"
    gamma: float = Field(default=0.997, ge=0, le=1)
    """The discount."""
    return_lambda: Share = 0.95
    """How far returns follow the rewards before they trust the critic."""
    entropy_weight: NonNegativeFloat = 3e-4
    """The bonus for an undecided policy, against returns scaled to a range of at most 1."""
    bins: int = Field(default=255, ge=2)
    """Of the critic's two-hot prediction."""
    slow_critic_rate: float = Field(default=0.02, gt=0, le=1)
    """The critic is also drawn towards a copy of itself, which follows by this share an update."""
    optimizer: OptimizerConfig = OptimizerConfig(learning_rate=1e-3, max_gradient_norm=100)
    network: NetworkConfig = NetworkConfig(layer_norm=True, init_gain=1)
    """The actor and the critic have one each."""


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


class DQNConfig(ReplayAgentConfig):
    """Deep Q-learning (Mnih et al. 2015)."""

    name: str = "dqn"
    double: bool = False
    """The network picks the later action, and the target network values it."""
    dueling: bool = False
    """Predict a state's value apart from each action's advantage."""
    prioritized: bool = False
    """Replay a step more often the worse it was predicted."""
    distribution: DistributionConfig | None = None
    """Predict the distribution of the return; null predicts its mean."""
    random_shift: NonNegativeInt = 0
    """Images are moved by up to this many pixels at each update; 0 leaves them."""
    optimizer: OptimizerConfig = OptimizerConfig(learning_rate=5e-4, max_gradient_norm=10)
    network: NetworkConfig = NetworkConfig()


class RainbowConfig(DQNConfig):
    """Rainbow (Hessel et al. 2018), exploring by epsilon rather than with noisy layers."""

    name: str = "rainbow"
    n_steps: StepCount = 3
    double: bool = True
    dueling: bool = True
    prioritized: bool = True
    distribution: DistributionConfig | None = DistributionConfig()


Discount = Annotated[float, Field(gt=0, lt=1)]


class Annealed(NamedTuple):
    gamma: float
    lam: float
    epsilon: float
    rate_share: float
    average_rate: float


class QLambdaConfig(AgentConfig):
    """Peng's Q(lambda) on tile-coded blobs. It learns after each rollout, from the whole replay."""

    name: str = "q_lambda"
    gamma: Discount = 0.99
    """The discount from halfway through the run."""
    first_gamma: Discount = 0.97
    """The discount at its start."""
    first_lambda: Share = 0.8
    """How far targets follow the rewards before they trust the value, at the start."""
    final_lambda: Share = 0.55
    """The same at the end."""
    first_epsilon: Share = 0.1
    """The chance of a random action at the start. Temperature multiplies it."""
    final_epsilon: Share = 0.005
    """It falls to twice this in a fifth of the run, and to this by the end."""
    lookahead_steps: int = Field(default=0, ge=0, le=32)
    """Before it acts, it holds each move for this many steps in the `blobs` model; 0 does not."""
    lookahead_weight: PositiveFloat = 0.5
    """This much of the value of what a move leads to is added to its actions' values."""
    warmup_steps: NonNegativeInt = 2600
    """Real steps before the first update."""
    replay_ratio: PositiveFloat = 32.0
    """Replayed steps that are learned from, for each real step."""
    sequence_length: PositiveInt = 48
    """Steps in each replayed sequence, along which targets are computed."""
    passes: PositiveInt = 2
    """Passes over each set of targets."""
    batch_size: PositiveInt = 256
    """Steps per update."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """The share of blobs that is hidden in an update."""
    average_rate: float = Field(default=0.35, gt=0, le=1)
    """After each rollout, the network that acts and gives targets moves this far to the learner."""
    final_average_rate: float = Field(default=0.03, gt=0, le=1)
    """From halfway it falls to this. The updates' noise is larger than the gaps between actions."""
    embedding_units: int = Field(default=64, gt=0, multiple_of=64)
    """The width of each tile's vector, a multiple of 64."""
    hidden_units: PositiveInt = 256
    """The width of the dense layer."""
    embedding_rate: PositiveFloat = 0.02
    """The learning rate of the tiles' vectors."""
    embedding_decay: Share = 0.005
    """A tile's vector shrinks by this share in each update that uses it."""
    final_rate_share: Share = 0.3
    """Rates and decay fall to this share of themselves, over the last two fifths of the run."""
    optimizer: OptimizerConfig = OptimizerConfig(
        learning_rate=1.5e-3, weight_decay=0.1, epsilon=1e-6, max_gradient_norm=None
    )
    """That of the dense layers."""

    def annealed(self, progress: float) -> Annealed:
        """The values that change over a run, when the share `progress` of it is done."""
        horizons = -np.log([1 - self.first_gamma, 1 - self.gamma])
        averaging = np.log([self.average_rate, self.final_average_rate])
        epsilons = [self.first_epsilon, min(2 * self.final_epsilon, 1), self.final_epsilon]
        return Annealed(
            gamma=float(1 - np.exp(-np.interp(progress, [0, 0.5], horizons))),
            lam=float(np.interp(progress, [0, 1], [self.first_lambda, self.final_lambda])),
            epsilon=float(np.interp(progress, [0, 0.2, 1], epsilons)),
            rate_share=float(np.interp(progress, [0.6, 1], [1, self.final_rate_share])),
            average_rate=float(np.exp(np.interp(progress, [0.5, 1], averaging))),
        )


class DopamineOptimizerConfig(Settings):
    """The optimizer that Dopamine builds."""

    name: Literal["adam", "rmsprop"] = "adam"
    """`rmsprop` is centred and has a decay of 0.95, as in the DQN paper."""
    learning_rate: PositiveFloat = 5e-4
    """The constant rate."""
    epsilon: PositiveFloat = 1e-7
    """The floor under the gradient's size."""


class DopamineDQNConfig(ReplayAgentConfig):
    """Dopamine's `JaxDQNAgent`, with the Huber loss."""

    name: str = "dopamine_dqn"
    optimizer: DopamineOptimizerConfig = DopamineOptimizerConfig()

    def check(self, env: EnvSpec) -> None:
        if find_spec("dopamine") is None:
            raise missing_extra("it is not installed")


class DopamineRainbowConfig(DopamineDQNConfig):
    """Dopamine's `JaxRainbowAgent`: n-step, prioritised and distributional."""

    name: str = "dopamine_rainbow"
    n_steps: StepCount = 3
    distribution: DistributionConfig = DistributionConfig()


def missing_extra(cause: str) -> InputError:
    return InputError(
        f"This agent needs Dopamine, but {cause}. Install the extra: pip install 'rlwm[dopamine]', "
        "or in a checkout pip install -c constraints.txt '.[dopamine]'. "
        "agent.name=dqn and agent.name=rainbow need no extra."
    )
