"""Random shifts, which keep a network from memorising few frames (Kostrikov et al. 2021)."""

import tensorflow as tf

from rlwm.core.types import Tensor


def random_shift(images: Tensor, pixels: int, seed: Tensor) -> Tensor:
    """Move each of `images` [B, H, W, C] by up to `pixels` along both axes. Edges are repeated."""
    if not pixels:
        return images
    count = images.shape[0]
    offsets = tf.random.stateless_uniform([2, count, 1], seed, -pixels, pixels + 1, tf.int32)
    for axis in (1, 2):
        size = images.shape[axis]
        sources = tf.clip_by_value(tf.range(size) + offsets[axis - 1], 0, size - 1)
        images = tf.gather(images, sources, axis=axis, batch_dims=1)
    return images
