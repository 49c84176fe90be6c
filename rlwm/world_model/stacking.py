"""The last few frames side by side on the channel axis, oldest first."""

import tensorflow as tf

from rlwm.core.types import Tensor


def push_frame(stack: Tensor, frame: Tensor, is_first: Tensor | None = None) -> Tensor:
    """`stack` [B, H, W, N * C] without its oldest frame, and with `frame` [B, H, W, C] last.

    In rows where `is_first` [B] is set, the frame fills the whole stack.
    """
    channels = frame.shape[-1]
    pushed = tf.concat([stack[..., channels:], frame], -1)
    if is_first is None:
        return pushed
    filled = tf.concat([frame] * (stack.shape[-1] // channels), -1)
    return tf.where(tf.reshape(is_first, [-1, 1, 1, 1]), filled, pushed)
