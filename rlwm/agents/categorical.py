"""A choice among A actions, given as logits [B, A]."""

import tensorflow as tf

from rlwm.core.types import Tensor


def sample(logits: Tensor, noise: Tensor, temperature: Tensor) -> Tensor:
    """Actions [B] by the Gumbel-max trick, from uniform `noise` [B, A]. Temperature may be 0."""
    gumbel = -tf.math.log(-tf.math.log(tf.clip_by_value(noise, 1e-7, 1 - 1e-7)))
    return tf.argmax(logits + temperature * gumbel, -1, tf.int32)


def log_prob(logits: Tensor, action: Tensor) -> Tensor:
    """Of `action` [B]. Returns [B]."""
    return tf.reduce_sum(tf.nn.log_softmax(logits) * tf.one_hot(action, logits.shape[-1]), -1)


def entropy(logits: Tensor) -> Tensor:
    """In nats, [B]."""
    return -tf.reduce_sum(tf.nn.softmax(logits) * tf.nn.log_softmax(logits), -1)
