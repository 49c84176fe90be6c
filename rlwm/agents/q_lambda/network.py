"""From a frame's summed embeddings to its action values."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from rlwm.core.types import Array, Tensor
from rlwm.perception.blobs import stick_directions


class QNetwork(keras.Layer):
    """Two normalised layers and a dueling head. Values are in units of the returns' deviation."""

    def __init__(self, inputs: int, units: int, action_names: tuple[str, ...]) -> None:
        super().__init__()
        self.basis = action_basis(action_names)
        normal = keras.initializers.RandomNormal
        # The sums start at zero, which normalising would blow up. This gives them a direction.
        self.offset = self.add_weight((inputs,), normal(stddev=0.5), name="offset")
        self.kernel = self.add_weight((inputs, units), normal(stddev=inputs**-0.5), name="kernel")
        self.bias = self.add_weight((units,), "zeros", name="bias")
        self.head = self.add_weight((units, len(self.basis)), "zeros", name="head")
        self.built = True

    def values(self, sums: Tensor) -> Tensor:
        """[B, inputs] to [B, A]."""
        hidden = _activated(tf.matmul(_activated(sums + self.offset), self.kernel) + self.bias)
        return tf.matmul(hidden, tf.matmul(self.head, self.basis))


def host_values(sums: Array, weights: Sequence[Array], basis: Array) -> Array:
    """`QNetwork.values` in NumPy, given the network's `weights` and its `basis`."""

    def activated(x: Array) -> Array:
        centred = x - x.sum(-1, keepdims=True) / x.shape[-1]
        variance = np.vecdot(centred, centred)[..., None] / x.shape[-1]
        return np.maximum(centred, 0) / np.sqrt(variance + 1e-5)

    offset, kernel, bias, head = weights
    return activated(activated(sums + offset) @ kernel + bias) @ head @ basis


def action_basis(action_names: tuple[str, ...]) -> Array:
    """How each of K outputs counts towards each action's value, [K, A].

    The first is the state's value. The rest are advantages: of the action itself, of the stick's
    position on each axis and of the button. So UPLEFT learns from every use of UP.
    """
    across, down = stick_directions(action_names).T + 1
    button = [int("FIRE" in name.upper()) for name in action_names]
    own, stick = 0.5 * np.eye(len(action_names)), np.eye(3)
    parts = 0.3 * np.hstack([own, stick[across], stick[down], np.eye(2)[button]]).T
    advantages = parts - parts.mean(1, keepdims=True)
    return (0.3 * np.vstack([np.ones(len(action_names)), advantages])).astype(np.float32)


def _activated(x: Tensor) -> Tensor:
    """Layer normalisation, then ReLU."""
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    variance = tf.reduce_mean(centred * centred, -1, keepdims=True)
    return tf.nn.relu(centred * tf.math.rsqrt(variance + 1e-5))
