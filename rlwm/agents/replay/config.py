"""Settings of every agent that learns action values from a replay."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from rlwm.core.config import AgentConfig
from rlwm.core.settings import Settings

StepCount = Annotated[int, Field(ge=1, le=100)]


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
