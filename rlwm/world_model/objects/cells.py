"""The grid of scenery inside compiled functions. A grid is [B, cells] uint8, row by row."""

import math

import numpy as np
import tensorflow as tf

from rlwm.core.types import Array, Tensor
from rlwm.world_model.objects.layout import CELL

_WALL, _LOOSE = -1.0, 2.0


class Cells:
    """Knows which cells are walls, and which hold something that can be cleared."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self.shape, self.count = shape, math.prod(shape)
        # A variable, so that compiled functions follow a new survey without being traced again.
        self._signs = tf.Variable(tf.zeros(self.count), trainable=False)

    def set_walls(self, fixed: Array) -> None:
        self._signs.assign(np.where(fixed.ravel(), _WALL, _LOOSE).astype(np.float32))

    def values(self, grid: Tensor, indices: Tensor) -> Tensor:
        """At `indices` [B, ...]. Walls are negative, the floor is 0, and the rest is positive."""
        side = tf.sqrt(tf.cast(tf.gather(grid, indices, batch_dims=1), tf.float32)) / CELL
        return side * tf.gather(self._signs, indices)

    def loose(self, grid: Tensor) -> Tensor:
        """How full each cell that is no wall is, [B, rows, columns]."""
        shares = tf.where(self._signs < 0, 0.0, tf.cast(grid, tf.float32) / CELL**2)
        return tf.reshape(shares, [grid.shape[0], *self.shape])

    def emptied(self, grid: Tensor, indices: Tensor, which: Tensor) -> Tensor:
        """`grid` with the cells at `indices` [B, S, n] emptied where `which` [B, S, n] is set."""
        flat = indices + tf.range(grid.shape[0])[:, None, None] * self.count
        caps = tf.cast(tf.where(which, 0, CELL**2), tf.uint8)
        lowered = tf.tensor_scatter_nd_min(
            tf.reshape(grid, [-1]), tf.reshape(flat, [-1, 1]), tf.reshape(caps, [-1])
        )
        return tf.reshape(lowered, grid.shape)
