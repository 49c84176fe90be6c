"""Pure functions on uint8 frames, [..., H, W, C]."""

import tensorflow as tf

from rlwm.core.types import Tensor
from rlwm.world_model.noise import Noise


def standardize(frames: Tensor) -> Tensor:
    """Each channel of each frame with mean 0 and deviation 1, unless it is flat. float32."""
    x = tf.cast(frames, tf.float32)
    mean, variance = tf.nn.moments(x, (-3, -2), keepdims=True)
    return (x - mean) * tf.math.rsqrt(tf.maximum(variance, 1 / (x.shape[-3] * x.shape[-2])))


def median_color(frames: Tensor) -> Tensor:
    """Each channel's median over all pixels, [C]; the upper one if there are two."""
    pixels = tf.cast(tf.reshape(frames, [-1, frames.shape[-1]]), tf.int32)
    median = tf.zeros(frames.shape[-1], tf.int32)
    for bit in (128, 64, 32, 16, 8, 4, 2, 1):  # Bisection is far cheaper than a sort.
        below = tf.reduce_sum(tf.cast(pixels < median + bit, tf.int32), 0)
        median += bit * tf.cast(2 * below <= tf.shape(pixels)[0], tf.int32)
    return tf.cast(median, tf.uint8)


def erase_pixels(frames: Tensor, chance: float, color: Tensor, noise: Noise) -> Tensor:
    """Paint each pixel in `color`, [C], with the given chance."""
    return tf.where(noise.chance(chance, tf.shape(frames)[:-1])[..., None], color, frames)
