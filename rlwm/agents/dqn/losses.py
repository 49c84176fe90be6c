"""Targets and losses of Q-learning, as pure functions. Z is the number of atoms."""

import tensorflow as tf

from rlwm.core.types import Tensor


def huber(error: Tensor) -> Tensor:
    """Half the square up to 1, and linear beyond. Any shape."""
    size = tf.abs(error)
    return tf.where(size < 1, size**2 / 2, size - 0.5)


def projected(chances: Tensor, reward: Tensor, discount: Tensor, atoms: Tensor) -> Tensor:
    """The distribution of `reward + discount * z` on evenly spaced `atoms` [Z].

    z has `chances` [B, Z] on those atoms; `reward` and `discount` are [B]. Each moved atom
    shares its chance between its two neighbours (Bellemare et al. 2017). Returns [B, Z].
    """
    moved = tf.clip_by_value(reward[:, None] + discount[:, None] * atoms, atoms[0], atoms[-1])
    shares = tf.nn.relu(1 - tf.abs(moved[:, None, :] - atoms[:, None]) / (atoms[1] - atoms[0]))
    return tf.reduce_sum(shares * chances[:, None, :], -1)


def priority_of(error: Tensor) -> Tensor:
    """The root of an error's size, as in Rainbow. Never 0, so that every step can return."""
    return tf.sqrt(tf.abs(error) + 1e-10)


def importance(priority: Tensor) -> Tensor:
    """Loss weights [B] of at most 1, which undo half the bias of drawing by `priority` [B]."""
    return tf.sqrt(tf.reduce_min(priority) / priority)
