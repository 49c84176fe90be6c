"""Shares that rise with the number of updates, and stay at 1 from `steps` on."""

from collections.abc import Callable

import tensorflow as tf

from rlwm.core.types import Tensor

_START = 0.01


def progress(step: Tensor, steps: float) -> Tensor:
    """From 0, in a straight line."""
    return tf.minimum(step / steps, 1.0)


def linear_ramp(step: Tensor, steps: float) -> Tensor:
    """From 0.01, in a straight line."""
    return _START + (1 - _START) * progress(step, steps)


def exponential_ramp(step: Tensor, steps: float) -> Tensor:
    """From 0.01, by the same factor at each update."""
    return _START ** (1 - progress(step, steps))


# Scheduled sampling (Bengio et al. 2015): the chance that a model is fed its own prediction.
FEEDBACK_CHANCE: dict[str, Callable[[Tensor, float], Tensor]] = {
    "never": lambda step, steps: tf.zeros_like(step),
    "always": lambda step, steps: tf.ones_like(step),
    "linear": progress,
    "inverse_exponential": exponential_ramp,
    "inverse_linear": lambda step, steps: (
        exponential_ramp(step, steps / 4) * linear_ramp(step, steps)
    ),
}
