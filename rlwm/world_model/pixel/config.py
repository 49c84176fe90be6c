"""Settings of the pixel model. The defaults suit a CPU; `simple_paper` has the paper's sizes."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from rlwm.core.config import TrainingConfig, WorldModelConfig
from rlwm.core.schedules import ScheduleConfig
from rlwm.core.settings import Settings
from rlwm.core.types import Cost, EnvSpec
from rlwm.world_model.config import HeadsConfig
from rlwm.world_model.pixel.cost import pixel_cost

Share = Annotated[float, Field(ge=0, le=1)]
DropoutRate = Annotated[float, Field(ge=0, lt=1)]


class BackboneConfig(Settings):
    """The encoder and decoder, joined by skip connections."""

    channels: int = Field(default=16, ge=4)
    """The width at full resolution, and of the action's embedding."""
    down_blocks: int = Field(default=4, ge=1, le=10)
    """Each halves the height and width. The decoder mirrors them."""
    doubling_blocks: int = Field(default=2, ge=0, le=10)
    """The first this many down blocks double the width."""
    middle_layers: NonNegativeInt = 1
    """3x3 convolutions at the lowest resolution."""
    activation: Literal["relu", "bipolar_elu"] = "relu"
    """`bipolar_elu` is ELU(x) on even channels and -ELU(-x) on odd ones."""
    dropout: DropoutRate = 0.0
    """Dropout before each down and up block."""
    middle_dropout: DropoutRate = 0.0
    """Dropout before each middle layer."""

    def widths(self) -> list[int]:
        """The channels at each resolution, finest first."""
        levels = range(self.down_blocks + 1)
        return [self.channels * 2 ** min(level, self.doubling_blocks) for level in levels]

    def grids(self, height: int, width: int) -> list[tuple[int, int]]:
        """The rows and columns at each resolution, finest first. Halving rounds up."""
        levels = range(self.down_blocks + 1)
        return [(-(-height // 2**level), -(-width // 2**level)) for level in levels]


class PixelsConfig(Settings):
    """How frames are predicted: by one softmax for each channel of each pixel."""

    levels: int = Field(default=64, ge=2, le=256)
    """Evenly spaced values per channel. Real frames are rounded to them too; 256 is lossless."""
    loss_cutoff: NonNegativeFloat = 0.01
    """A value whose cross-entropy is below this stops learning, so small objects get their turn."""
    noise: Share = 0.0
    """In training, the chance that an input pixel is replaced by the batch's median colour."""


class TanhBitsConfig(Settings):
    """The `tanh_bits` latent."""

    noise: NonNegativeFloat = 0.2
    """The deviation of the truncated normal noise that is added before the tanh."""
    flip_chance: Share = 0.1
    """In training, the chance that a hard bit is negated."""
    prior_share: Share = 0.5
    """In training, the final share of bits that are swapped for those of a prior sample."""
    ramp_steps: PositiveInt = 4000
    """Updates over which soft bits give way to hard ones, and `prior_share` is reached."""


class PriorConfig(Settings):
    """The LSTM that learns to draw a discrete latent without seeing the next frame."""

    units: PositiveInt = 64
    """Its width."""
    symbol_bits: int = Field(default=8, ge=1, le=12)
    """Bits drawn at each LSTM step, by one softmax."""
    dropout: DropoutRate = 0.1
    """Dropout on its inputs and outputs."""


class LatentConfig(Settings):
    """A code for what the past cannot tell about the next frame. It makes dreams stochastic."""

    kind: Literal["none", "tanh_bits"] = "none"
    """`none` is deterministic, and ignores the rest of this group. Give `tanh_bits` Adafactor."""
    size: PositiveInt = 16
    """Bits in the code."""
    posterior_channels: tuple[PositiveInt, ...] = Field(default=(16, 32), min_length=1)
    """The 8x8 stride-4 convolutions that infer the code from the true next frame in training."""
    use_share: Share = 0.8
    """The final share of training examples that get the code. The rest must rely on the action."""
    use_ramp_steps: PositiveInt = 2000
    """Updates over which `use_share` is reached."""
    tanh_bits: TanhBitsConfig = TanhBitsConfig()
    prior: PriorConfig = PriorConfig()

    @model_validator(mode="after")
    def _whole_symbols(self) -> Self:
        if self.kind == "tanh_bits" and self.size % self.prior.symbol_bits:
            raise ValueError(
                f"size={self.size} must be a multiple of "
                f"prior.symbol_bits={self.prior.symbol_bits}. Change either."
            )
        return self


class ScheduledSamplingConfig(Settings):
    """How often training feeds the model its own frame in place of the true one."""

    mode: Literal["never", "always", "linear", "inverse_exponential", "inverse_linear"] = "linear"
    """How the chance rises. It matters only with several `targets`."""
    steps: PositiveInt = 4000
    """Updates until the chance is 1."""


class PixelConfig(WorldModelConfig):
    """SimPLe's next-frame predictor (Kaiser et al. 2020)."""

    action_kinds: ClassVar = ("discrete", "continuous")

    name: str = "pixel"
    context: PositiveInt = 4
    """Frames that start a dream, and that the agent sees."""
    targets: PositiveInt = 2
    """Frames predicted one after another in a training window."""
    input_frames: PositiveInt | None = None
    """The newest frames that one prediction reads; null reads the whole context."""
    memory_channels: NonNegativeInt = 0
    """The width of a gated full-resolution state that sums up earlier frames; 0 has none."""
    intrinsic_reward: NonNegativeFloat = 0.0
    """Dreams pay the agent this much per 10 nats of doubt about a frame, and at most 1 a step."""
    backbone: BackboneConfig = BackboneConfig()
    pixels: PixelsConfig = PixelsConfig()
    heads: HeadsConfig = HeadsConfig()
    latent: LatentConfig = LatentConfig()
    scheduled_sampling: ScheduledSamplingConfig = ScheduledSamplingConfig()
    training: TrainingConfig = TrainingConfig(
        batch_size=8,
        schedule=ScheduleConfig(factors="constant * linear_warmup", warmup_steps=100),
    )

    @model_validator(mode="after")
    def _inputs_fit_context(self) -> Self:
        if self.frames_read > self.context:
            raise ValueError(
                f"input_frames={self.input_frames} is more than context={self.context}. "
                "Lower the first or raise the second."
            )
        return self

    @property
    def frames_read(self) -> int:
        return self.input_frames or self.context

    def cost(self, env: EnvSpec) -> Cost:
        return pixel_cost(self, env)
