"""Settings that several packages share."""

import math
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rlwm.core.schedules import ScheduleConfig
from rlwm.core.settings import Settings

if TYPE_CHECKING:
    from rlwm.core.types import Cost, EnvSpec


class OptimizerConfig(Settings):
    """How gradients become updates."""

    name: Literal["adam", "soap", "adafactor", "yellowfin"] = "adam"
    """`soap` is Adam in a rotated basis. Adafactor's rate is relative to each tensor's size."""
    learning_rate: PositiveFloat = 1e-3
    """The base rate. YellowFin starts from it, and tunes its own."""
    beta_1: float = Field(default=0.9, ge=0, lt=1)
    """Adam's momentum."""
    beta_2: float = Field(default=0.999, ge=0, lt=1)
    """Adam's decay of squared gradients, and YellowFin's of all its averages."""
    epsilon: PositiveFloat = 1e-7
    """Adam's floor under the gradient's size."""
    weight_decay: NonNegativeFloat = 0.0
    """Decoupled weight decay, per unit of learning rate."""
    max_gradient_norm: PositiveFloat | None = 1.0
    """Gradients are scaled down to this global norm; null turns that off."""


class TrainingConfig(Settings):
    """How the trainer fits a world model."""

    batch_size: PositiveInt = 16
    """Windows per update."""
    updates_per_call: PositiveInt = 10
    """Updates run in one compiled call. Checkpoints and progress fall between calls."""
    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()


class ComponentConfig(Settings):
    """The settings of something that is chosen by name."""

    name: str
    """A built-in name, or `package.module:Class`."""

    # An env of another kind is refused before training. A subclass lists what it can take.
    action_kinds: ClassVar[tuple[str, ...]] = ("discrete",)  # and "continuous"

    def check(self, env: "EnvSpec") -> None:
        """Raise an `InputError` that says what would work, if there is more to ask of `env`."""


class WorldModelConfig(ComponentConfig):
    """The base of a world model's settings."""

    observation_kinds: ClassVar[tuple[str, ...]] = ("image",)  # and "vector"

    training: TrainingConfig = TrainingConfig()

    @property
    def reward_bounds(self) -> tuple[float, float]:
        """The lowest and the highest reward that the model can dream."""
        return -math.inf, math.inf

    def cost(self, env: "EnvSpec") -> "Cost | None":
        """The model's size, or None if it is not known without building it."""
        return None


class AgentConfig(ComponentConfig):
    """The base of an agent's settings."""

    def cost(self, env: "EnvSpec", feature_shape: tuple[int, ...]) -> "Cost | None":
        """The agent's size, or None if it is not known without building it."""
        return None


class RuntimeConfig(Settings):
    """Where and how TensorFlow computes."""

    device: Literal["auto", "cpu", "gpu"] = "auto"
    """`auto` takes a GPU where there is one; `gpu` insists on it."""
    threads: NonNegativeInt = 0
    """CPU threads for TensorFlow and the emulator; 0 uses every core this process may run on."""
    precision: Literal["float32", "mixed_float16", "mixed_bfloat16"] = "float32"
    """The precision of the pixel model's layers. Weights and losses stay float32."""
    xla: bool = False
    """Compile with XLA. It speeds up small networks and GPUs, and slows large CPU convolutions."""
    onednn: bool = False
    """Use oneDNN on any x86 CPU. It speeds up large convolutions, and can slow small networks."""
    deterministic: bool = False
    """Use only repeatable GPU kernels. A CPU run repeats without it."""
