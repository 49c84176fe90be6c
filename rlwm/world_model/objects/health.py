"""A health bar is a life in parts: the agent shuns each wound, and not just the last.

A discounted return hardly feels a wound that will be fatal only hundreds of steps later.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from rlwm.core.types import Array, Tensor
from rlwm.world_model.objects import views
from rlwm.world_model.objects.layout import HEIGHT, WIDTH

_FEWEST_ENDINGS = 6
_EMPTY, _UNEVEN = 0.1, 0.1  # shares of the full bar
_MOST = 0.75  # of the endings, or of all frames


class HealthBar(NamedTuple):
    slot: int
    full: int  # pixels


NO_HEALTH_BAR = HealthBar(0, 0)


def find_health_bar(objects: Array, last_moments: Array, is_gauge: Array, lead: int) -> HealthBar:
    """The gauge that is empty when the avatar dies, and seldom otherwise, unless it is a clock.

    `objects` [T, S, ATTRIBUTES] are a sample of all frames, and `last_moments`
    [N, steps, S, ATTRIBUTES] those up to each of N endings. `is_gauge` is [S].
    The avatar dies `lead` steps before an ending. Air that is let out after that is no health.
    """
    if len(last_moments) < _FEWEST_ENDINGS:
        return NO_HEALTH_BAR
    for slot in np.flatnonzero(is_gauge).tolist():
        usual, dying = _lit(objects[:, slot]).numpy(), _lit(last_moments[:, :, slot]).numpy()
        full = int(usual.max())
        ran_out = dying[:, -1 - max(lead, 1)] <= _EMPTY * full  # The last may be the next life.
        if ran_out.mean() >= _MOST and (usual > _EMPTY * full).mean() >= _MOST:
            # So long before it runs out, a clock always shows the same.
            low, high = np.quantile(dying[ran_out, 0], (0.25, 0.75))
            if high - low > _UNEVEN * full:
                return HealthBar(slot, full)
    return NO_HEALTH_BAR


def wound(before: Tensor, after: Tensor, reward: Tensor, fatal_pixels: float) -> Tensor:
    """The share of an ending [B] that a step is worth, from the bar's attributes [B, ATTRIBUTES].

    A loss that comes with a `reward` [B] is no wound: games cash in what is left as a bonus.
    """
    lost = _lit(before) - _lit(after)
    return tf.where(reward == 0, tf.clip_by_value(lost / fatal_pixels, 0, 1), 0.0)


def is_empty(bar: Tensor, full: int) -> Tensor:
    """[B] from the bar's attributes [B, ATTRIBUTES]."""
    return _lit(bar) <= _EMPTY * full


def _lit(bar: Tensor) -> Tensor:
    """The pixels [...] of a bar [..., ATTRIBUTES]. An empty one is hidden."""
    return views.visible(bar)[..., 0] * tf.cast(bar[..., WIDTH] * bar[..., HEIGHT], tf.float32)
