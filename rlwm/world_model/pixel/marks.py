"""Marks: one pixel for each small piece of a frame that was newly drawn.

Shapes: P patches in a frame, S values in a patch, V bytes a value, K guesses, T marks.
"""

import tensorflow as tf

from rlwm.core.types import Tensor
from rlwm.world_model.pixel.cost import MARK_RADIUS
from rlwm.world_model.pixel.sheet import Sheet, index_in


def find_marks(sheet: Sheet, now: Tensor, before: Tensor, background: Tensor) -> Tensor:
    """The spots [T] of the changed pixels that stand out most from the background.

    `now` and `before` are a batch's cells, [cells, C] uint8, and `background` is one frame's.
    """
    cells = tf.cast(tf.where(tf.reduce_any(now != before, 1))[:, 0], tf.int32)
    behind = tf.gather(background, cells % tf.shape(background)[0])
    gaps = tf.cast(tf.gather(now, cells), tf.int32) - tf.cast(behind, tf.int32)
    contrast = tf.reduce_sum(tf.abs(gaps), 1)
    spots, contrast = sheet.spots(cells[contrast > 0]), contrast[contrast > 0]
    return tf.gather(spots, sheet.winners(spots, contrast, MARK_RADIUS))


def mark_nats(spots: Tensor, rates: Tensor, credit: Tensor, marks: Tensor) -> tuple[Tensor, Tensor]:
    """What guesses at the true `marks` [T] cost: each wrong guess [K], and each mark [T].

    A guess marks its one of `spots` [K] with a chance of 1 - exp(-rate), whatever the others do.
    So nobody needs to say which guess meant which mark. A right one counts `credit` [K] times.
    """
    hit = index_in(marks, spots)
    expected = tf.math.unsorted_segment_sum(rates * credit, hit, tf.size(marks))
    return tf.where(hit < 0, rates, 0.0), -tf.math.log(-tf.math.expm1(-expected - 1e-7))
