"""Settings that world models share, those of the small models, and those for having none."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from rlwm.core.settings import ComponentConfig, OptimizerConfig, Settings
from rlwm.nn.schedules import ScheduleConfig

MODEL_FREE = "none"
DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class TrainingConfig(Settings):
    """How the trainer fits a world model."""

    batch_size: PositiveInt = 16
    """Windows per update."""
    updates_per_call: PositiveInt = 10
    """Updates run in one compiled call. Checkpoints and progress fall between calls."""
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()


class WorldModelConfig(ComponentConfig):
    """The base of a world model's settings."""

    observation_kinds: ClassVar[tuple[str, ...]] = ("image",)  # and "vector"

    training: TrainingConfig = TrainingConfig()

    @property
    def reward_bounds(self) -> tuple[float, float]:
        """The lowest and the highest reward that the model can dream at first."""
        return -math.inf, math.inf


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


class BlobsConfig(WorldModelConfig):
    """Predicts how each colour blob moves. It needs `perception.name: blobs`."""

    name: str = "blobs"
    heads: HeadsConfig = HeadsConfig(units=32)
    training: TrainingConfig = TrainingConfig(
        batch_size=64,
        updates_per_call=40,
        optimizer=OptimizerConfig(learning_rate=3e-3, max_gradient_norm=None),
        schedule=ScheduleConfig(factors="constant"),
    )


class VectorConfig(WorldModelConfig):
    """Predicts how each number of the observation changes, and how sure it is of that."""

    observation_kinds: ClassVar = ("vector",)
    action_kinds: ClassVar = ("discrete", "continuous")

    name: str = "vector"
    context: PositiveInt = 1
    """Observations that the model and the agent see at once. Raise it if one hides velocities."""
    units: tuple[PositiveInt, ...] = Field(default=(64, 64), min_length=1)
    """The hidden layers."""
    spread: NonNegativeFloat = 1.0
    """The share of a change's predicted spread that dreams sample; 0 takes its centre."""
    training: TrainingConfig = TrainingConfig(
        batch_size=128,
        updates_per_call=100,
        optimizer=OptimizerConfig(learning_rate=5e-3, beta_2=0.99),
        schedule=ScheduleConfig(factors="linear_warmup * iteration_cos_decay", warmup_steps=50),
    )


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
