"""Which frames train the world model and which judge it."""

import enum

import numpy as np

from rlwm.core.types import Array
from rlwm.experience.config import ExperienceConfig

_GOLDEN_RATIO = 0.6180339887


class Part(enum.IntEnum):
    TRAINING = 0
    HELD_OUT = 1
    GAP = 2


def parts(config: ExperienceConfig, env: int, positions: Array) -> Array:
    """The `Part` of the frames at `positions`, [N], of one env's stream.

    Blocks are held out rather than episodes, because early rounds finish no episode. Each env's
    blocks fall at another offset, so that even a short first round holds some out.
    """
    block, gap = config.held_out_block, config.held_out_gap
    if config.held_out_share == 0:
        return np.full(len(positions), Part.TRAINING, np.int8)
    period = max(round(block / config.held_out_share), 2 * (block + gap))
    first_block = block + int(env * _GOLDEN_RATIO % 1 * (period - block - 2 * gap))
    phase = (positions - first_block) % period
    near = (phase < block + gap) | (phase >= period - gap)
    return np.select([phase < block, near], [Part.HELD_OUT, Part.GAP], Part.TRAINING).astype("i1")
