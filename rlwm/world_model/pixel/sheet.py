"""Single pixels of a batch of frames, for work on a few of them at a time.

A *spot* numbers a pixel row by row, in frames that have a margin, so adding to it finds its
neighbours. A *cell* numbers it patch by patch, as the painter does. Both are int32.
"""

import numpy as np
import tensorflow as tf

from rlwm.core.types import Tensor


class Sheet:
    """Frames with patches of `side` pixels. No square may reach beyond the `margin`."""

    def __init__(self, height: int, width: int, side: int, margin: int) -> None:
        rows, columns = -(-height // side), -(-width // side)
        self._margin, self._width = margin, width + 2 * margin
        self._spots_in_frame = (height + 2 * margin) * self._width
        self._cells_in_frame = rows * columns * side**2
        y, x = np.indices((height, width), np.int32)
        cells = (y // side * columns + x // side) * side**2 + y % side * side + x % side
        # Cells that only fill up a patch all lie just left of the frame's first pixel.
        spots = np.full(self._cells_in_frame, margin * self._width + margin - 1, np.int32)
        spots[cells] = (y + margin) * self._width + x + margin
        self._cells = tf.constant(np.pad(cells, margin, constant_values=-1).ravel())
        self._spots = tf.constant(spots)

    def spots(self, cells: Tensor) -> Tensor:
        frames, within = cells // self._cells_in_frame, cells % self._cells_in_frame
        return frames * self._spots_in_frame + tf.gather(self._spots, within)

    def frames(self, spots: Tensor) -> Tensor:
        return spots // self._spots_in_frame

    def rows_and_columns(self, spots: Tensor) -> tuple[Tensor, Tensor]:
        within = spots % self._spots_in_frame
        return within // self._width - self._margin, within % self._width - self._margin

    def around(self, spots: Tensor, radius: int) -> Tensor:
        """The square of spots about each of [M], row by row, as [M, (2 * radius + 1) ** 2]."""
        steps = np.arange(-radius, radius + 1, dtype=np.int32)
        return spots[:, None] + (steps[:, None] * self._width + steps).ravel()

    def cells_around(self, spots: Tensor, radius: int) -> Tensor:
        """The same squares as cells, with -1 outside the frame."""
        cells = tf.gather(self._cells, self.around(spots % self._spots_in_frame, radius))
        first = self.frames(spots) * self._cells_in_frame
        return tf.where(cells < 0, -1, first[:, None] + cells)

    def winners(self, spots: Tensor, scores: Tensor, radius: int) -> Tensor:
        """The indices of those of [M] that no rival within `radius` beats.

        A tie goes to the first spot, so the winner moves with its sprite.
        """
        order = tf.argsort(spots, stable=True)
        order = tf.gather(order, tf.argsort(-tf.gather(scores, order), stable=True))[::-1]
        worst_first = tf.gather(spots, order)
        best_near = tf.reduce_max(index_in(worst_first, self.around(worst_first, radius)), 1)
        return order[best_near == tf.range(tf.size(order))]


def index_in(listed: Tensor, wanted: Tensor) -> Tensor:
    """The last index in `listed` [M] of each of `wanted` [...], or -1. None may be negative."""
    beyond = tf.maximum(tf.reduce_max(listed), 0) + 1
    table = tf.math.unsorted_segment_max(tf.range(tf.size(listed)), listed, beyond + 1)
    return tf.maximum(tf.gather(table, tf.minimum(wanted, beyond)), -1)
