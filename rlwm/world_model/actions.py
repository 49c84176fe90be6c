"""Actions as a network's input."""

import tensorflow as tf

from rlwm.core.types import EnvSpec, Tensor


def action_vectors(action: Tensor, env: EnvSpec) -> Tensor:
    """[B, A] float32: a choice as one-hot, or a continuous action with bounds of -1 and 1."""
    if env.action_kind == "discrete":
        return tf.one_hot(action, env.action_count)
    low, high = env.action_range
    return (2 * action - (high + low)) / (high - low)
