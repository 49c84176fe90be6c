"""The distribution of an object's next attributes: it vanishes, or one of K outcomes happens.

An outcome is a logistic distribution over whole pixels for each of the D values of a box.
A bounce or a respawn is thus an outcome of its own, and not an error that averaging hides.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from rlwm.core.types import Tensor

_WIDE = 4.0  # pixels


class Outcomes(NamedTuple):
    logits: Tensor  # [..., K + 1], the last for vanishing
    centre: Tensor  # [..., K, D]
    spread: Tensor  # [..., K, D]


def log_prob(outcomes: Outcomes, values: Tensor, visible: Tensor) -> Tensor:
    """Of `values` [..., D] where `visible` [...] is set, and of vanishing elsewhere. Returns [...].

    A value's chance is the mass within half a pixel. It cannot pass 1, so steps that are already
    predicted exactly stop drawing the gradient from the rare ones that decide a game.
    """
    error, sharpness = values[..., None, :] - outcomes.centre, 1 / outcomes.spread
    log_mass = (
        tf.math.log(1 - tf.exp(-sharpness))
        - tf.nn.softplus(-(error + 0.5) * sharpness)
        - tf.nn.softplus((error - 0.5) * sharpness)
    )
    log_odds = tf.nn.log_softmax(outcomes.logits)
    shown = tf.reduce_logsumexp(log_odds[..., :-1] + tf.reduce_sum(log_mass, -1), -1)
    return tf.where(visible, shown, log_odds[..., -1])


def sample(
    outcomes: Outcomes, noise: Tensor, temperature: float, spread_share: float
) -> tuple[Tensor, Tensor]:
    """Whole values [..., D] and whether the object is visible [...].

    `noise` is [..., 2 + D], uniform in (0, 1). It moves a value by `spread_share` of what is
    predicted, but in full if that is wide: such a value is a matter of chance.

    Vanishing is never tempered. Rewards are not, so an enemy would pay more often than it dies.
    """
    visible = noise[..., 0] > tf.nn.softmax(outcomes.logits)[..., -1]
    choice = pick(outcomes.logits[..., :-1], noise[..., 1:2], temperature)
    centre, spread = outcomes.centre[..., 0, :], outcomes.spread[..., 0, :]
    for number in range(1, outcomes.centre.shape[-2]):
        centre = tf.where(choice == number, outcomes.centre[..., number, :], centre)
        spread = tf.where(choice == number, outcomes.spread[..., number, :], spread)
    logistic = tf.math.log(noise[..., 2:] / (1 - noise[..., 2:]))
    values = centre + tf.where(spread > _WIDE, 1.0, float(spread_share)) * spread * logistic
    return tf.round(values), visible


def pick(logits: Tensor, noise: Tensor, temperature: float) -> Tensor:
    """The number [..., 1] of one of `logits` [..., n], by uniform `noise` [..., 1]."""
    shares = tf.nn.softmax(logits / max(temperature, 1e-3))
    count = logits.shape[-1]
    below = tf.tensordot(shares, tf.constant(np.triu(np.ones([count, count - 1])), tf.float32), 1)
    return tf.reduce_sum(tf.cast(below < noise, tf.float32), -1, keepdims=True)


def two_hot(x: Tensor, values: tuple[float, ...]) -> Tensor:
    """Shares [..., V] of the two `values` around each `x` [...], whose mean is `x` or its bound."""
    passed = tf.clip_by_value(
        (x[..., None] - values[:-1]) / (tf.constant(values[1:]) - values[:-1]), 0, 1
    )
    ones = tf.ones_like(passed[..., :1])
    return tf.concat([ones, passed], -1) - tf.concat([passed, 0 * ones], -1)
