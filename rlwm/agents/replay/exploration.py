"""Epsilon-greedy actions."""

import tensorflow as tf

from rlwm.core.types import Decision, Tensor


def epsilon_greedy(values: Tensor, noise: Tensor, epsilon: Tensor) -> Decision:
    """The best of `values` [B, A] or, with chance `epsilon`, any action. `noise` is [B, A]."""
    actions, draw = values.shape[-1], noise[:, 0]
    best = tf.argmax(values, -1, tf.int32)
    # A draw that is below epsilon is still uniform there, so it can also pick the action.
    anything = tf.cast(tf.math.divide_no_nan(draw, epsilon) * actions, tf.int32)
    action = tf.where(draw < epsilon, tf.minimum(anything, actions - 1), best)
    chance = epsilon / actions + (1 - epsilon) * tf.cast(action == best, tf.float32)
    return Decision(action, tf.math.log(chance))
