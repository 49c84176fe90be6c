"""Settings for training with no world model."""

import math
from typing import Self

from pydantic import PositiveInt, model_validator

from rlwm.core.config import TrainingConfig, WorldModelConfig
from rlwm.core.types import Cost, EnvSpec

MODEL_FREE = "none"


class ModelFreeConfig(WorldModelConfig):
    """No world model: the agent learns from the real game alone."""

    name: str = MODEL_FREE
    context: PositiveInt = 4
    """Frames that the agent sees at once."""

    @model_validator(mode="after")
    def _nothing_to_train(self) -> Self:
        if self.training != TrainingConfig():
            raise ValueError("there is no model for world_model.training to fit; remove it.")
        return self

    def cost(self, env: EnvSpec) -> Cost:
        height, width, channels = env.observation_shape
        stack = (height, width, self.context * channels)
        return Cost(0, 0, 0, 0, math.prod(env.observation_shape), stack)
