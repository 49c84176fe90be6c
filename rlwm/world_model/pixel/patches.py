"""Images as grids of square patches, each flattened into one position."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from rlwm.core.types import Array, Tensor


def to_patches(images: Tensor, side: int) -> Tensor:
    """[B, N, H, W, C] to [B, rows, columns, N * side * side * C]. Zeros fill the last ones up."""
    _, count, height, width, channels = images.shape
    rows, columns, run = -(-height // side), -(-width // side), side * channels
    x = tf.reshape(images, [-1, height, width * channels])
    if height % side or width % side:
        x = tf.pad(x, [(0, 0), (0, -height % side), (0, -width % side * channels)])
    x = _runs_swapped(tf.reshape(x, [-1, side, columns, run]))
    x = _runs_swapped(tf.reshape(x, [-1, count, rows * columns, side * run]))
    return tf.reshape(x, [-1, rows, columns, count * side * run])


def from_patches(patches: Tensor, side: int, shape: tuple[int, ...]) -> Tensor:
    """The inverse of `to_patches` for single images of `shape`. [B, H, W, C]."""
    height, width, channels = shape
    rows, columns = -(-height // side), -(-width // side)
    x = _runs_swapped(tf.reshape(patches, [-1, columns, side, side * channels]))
    x = tf.reshape(x, [-1, rows * side, columns * side * channels])
    return tf.reshape(x[:, :height, : width * channels], [-1, *shape])


def neighbours(rows: int, columns: int, offsets: Sequence[tuple[int, int]]) -> Array:
    """The place at each offset from each place of a grid, [places, offsets] int32.

    Places are numbered row by row, and -1 lies outside.
    """
    row, column = np.indices((rows, columns)).reshape(2, -1, 1) + np.transpose(offsets)[:, None]
    inside = (row >= 0) & (row < rows) & (column >= 0) & (column < columns)
    return np.where(inside, row * columns + column, -1).astype(np.int32)


def _runs_swapped(x: Tensor) -> Tensor:
    """[A, B, C, run] to [A, C, B, run]. Bytes move four at a time where they can, for speed."""
    _, first, second, run = x.shape
    if x.dtype != tf.uint8 or run % 4:
        return tf.transpose(x, [0, 2, 1, 3])
    words = tf.bitcast(tf.reshape(x, [-1, first, second, run // 4, 4]), tf.int32)
    return tf.reshape(tf.bitcast(_runs_swapped(words), tf.uint8), [-1, second, first, run])
