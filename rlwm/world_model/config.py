"""Settings that world models share, and those for training with none."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from rlwm.core.config import TrainingConfig, WorldModelConfig
from rlwm.core.settings import Settings
from rlwm.core.types import Cost, EnvSpec
from rlwm.perception.config import stack_shape

MODEL_FREE = "none"

Share = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class HeadsConfig(Settings):
    """The predictions of reward and episode end. A reward is a sign class and a size."""

    units: PositiveInt = 128
    """The hidden layer that they share."""
    pooling: Literal["mean", "max"] = "max"
    """How they sum a channel up over all positions. A mean, as in the paper, dims small events."""
    reward_weight: NonNegativeFloat = 1.0
    """The weight of the reward's losses."""
    rewarded_step_weight: PositiveFloat = 1.0
    """How many times a step with a reward counts. The predicted odds are corrected for it."""
    reward_loss_cutoff: NonNegativeFloat = 0.0
    """As `pixels.loss_cutoff`. Use it with `most_likely`: it leaves wrong classes some chance."""
    dreamed_reward: Literal["expected", "most_likely"] = "expected"
    """A dream pays the mean over the three classes, or the likeliest class."""
    episode_end_weight: NonNegativeFloat = 1.0
    """The weight of the episode-end loss. At 0 there is no such head, and dreams never end."""


class ModelFreeConfig(WorldModelConfig):
    """No world model: the agent learns from the real game alone."""

    observation_kinds: ClassVar = ("image", "vector")
    action_kinds: ClassVar = ("discrete", "continuous")

    name: str = MODEL_FREE
    context: PositiveInt = 4
    """Frames that the agent sees at once, with `perception.name: frames`."""

    @model_validator(mode="after")
    def _nothing_to_train(self) -> Self:
        if self.training != TrainingConfig():
            raise ValueError("there is no model for world_model.training to fit; remove it.")
        return self

    def cost(self, env: EnvSpec) -> Cost:
        return Cost(0, 0, 0, 0, feature_shape=stack_shape(env, self.context))
