"""Bytes as a few evenly spaced values."""

import tensorflow as tf

from rlwm.core.types import Tensor


def to_level(frames: Tensor, levels: int) -> Tensor:
    """The nearest of `levels` evenly spaced values, as an int32 index."""
    return (tf.cast(frames, tf.int32) * (levels - 1) + 127) // 255


def from_level(index: Tensor, levels: int) -> Tensor:
    """The uint8 value that an index stands for."""
    return tf.cast((index * 255 + (levels - 1) // 2) // (levels - 1), tf.uint8)
