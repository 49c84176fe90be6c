"""The sizes of a vector's numbers, so that a network meets each on a scale of about 1."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rlwm.core.types import Array, Tensor


class Scales(NamedTuple):
    """Each is [N], or a variable that holds such an array."""

    mean: Tensor
    deviation: Tensor
    change: Tensor  # the root mean square of a step's change; 0 for a number that never changes
    low: Tensor  # Dreams stay between these two.
    high: Tensor


def unit_scales(size: int) -> Scales:
    return Scales(*(np.full(size, value) for value in (0, 1, 1, -np.inf, np.inf)))


def measure_scales(clips: Sequence[Array]) -> Scales:
    """From runs of consecutive frames, [T, N] each."""
    frames = np.concatenate(clips, dtype=np.float64)
    changes = np.concatenate([np.diff(clip, axis=0) for clip in clips], dtype=np.float64)
    deviation = frames.std(0)
    return Scales(
        mean=frames.mean(0),
        deviation=np.where(deviation > 0, deviation, 1),
        change=np.sqrt((changes**2).sum(0) / max(len(changes), 1)),
        low=frames.min(0) - deviation,
        high=frames.max(0) + deviation,
    )
