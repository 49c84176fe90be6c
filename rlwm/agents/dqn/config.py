"""Settings of DQN and Rainbow."""

import math

from pydantic import NonNegativeInt

from rlwm.agents.config import (
    DistributionConfig,
    NetworkConfig,
    ReplayAgentConfig,
    StepCount,
    check_shiftable,
    torso_sizes,
)
from rlwm.core.config import OptimizerConfig
from rlwm.core.types import Cost, EnvSpec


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

    def cost(self, env: EnvSpec, feature_shape: tuple[int, ...]) -> Cost:
        """Its `learning_flop` is that of one update."""
        check_shiftable(feature_shape, self.random_shift)
        torso = torso_sizes(self.network, feature_shape)
        atoms = self.distribution.atoms if self.distribution else 1
        width = torso[-1][1] if torso else feature_shape[0]
        layers = [*torso, (width, (env.action_count + self.dueling) * atoms, 1)]
        forward = 2.0 * sum(map(math.prod, layers))
        activations = sum(outputs * places for _, outputs, places in layers)
        return Cost(
            parameters=sum((inputs + 1) * outputs for inputs, outputs, _ in layers),
            step_flop=forward,
            learning_flop=forward * (4 + self.double) * self.batch_size,
            working_bytes=8 * self.batch_size * (activations + math.prod(feature_shape)),
        )


class RainbowConfig(DQNConfig):
    """Rainbow (Hessel et al. 2018), exploring by epsilon rather than with noisy layers."""

    name: str = "rainbow"
    n_steps: StepCount = 3
    double: bool = True
    dueling: bool = True
    prioritized: bool = True
    distribution: DistributionConfig | None = DistributionConfig()
