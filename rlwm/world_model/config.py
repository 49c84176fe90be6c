"""Settings for training with no world model."""

from typing import ClassVar, Self

from pydantic import PositiveInt, model_validator

from rlwm.core.config import TrainingConfig, WorldModelConfig
from rlwm.core.types import Cost, EnvSpec

MODEL_FREE = "none"


class ModelFreeConfig(WorldModelConfig):
    """No world model: the agent learns from the real game alone."""

    observation_kinds: ClassVar = ("image", "vector")
    action_kinds: ClassVar = ("discrete", "continuous")

    name: str = MODEL_FREE
    context: PositiveInt = 4
    """Frames that the agent sees at once."""

    @model_validator(mode="after")
    def _nothing_to_train(self) -> Self:
        if self.training != TrainingConfig():
            raise ValueError("there is no model for world_model.training to fit; remove it.")
        return self

    def cost(self, env: EnvSpec) -> Cost:
        return Cost(0, 0, 0, 0, feature_shape=stack_shape(env, self.context))


def stack_shape(env: EnvSpec, context: int) -> tuple[int, ...]:
    """Of `context` frames that are joined along their last axis."""
    *grid, channels = env.observation_shape
    return (*grid, context * channels)
