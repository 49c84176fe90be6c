"""How experience is split."""

from pydantic import Field, NonNegativeInt

from rlwm.core.settings import Settings


class ExperienceConfig(Settings):
    """The part of each env's frames that the world model never trains on."""

    held_out_share: float = Field(default=0.08, ge=0, le=0.5)
    """The share of frames held out to judge the model."""
    held_out_block: int = Field(default=64, ge=2)
    """Frames are held out in runs of this length, which bounds the horizons `inspect` can test."""
    held_out_gap: NonNegativeInt = 4
    """Frames on each side of a held-out run that neither part uses."""
