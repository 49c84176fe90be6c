"""Settings of Dopamine's agents."""

from importlib.util import find_spec
from typing import Literal

from pydantic import PositiveFloat

from rlwm.agents.config import DistributionConfig, ReplayAgentConfig, StepCount
from rlwm.core.errors import InputError
from rlwm.core.settings import Settings
from rlwm.core.types import EnvSpec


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
