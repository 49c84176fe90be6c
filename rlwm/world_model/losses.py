"""Loss functions that world models share. All return float32."""

from collections.abc import Mapping

import tensorflow as tf

from rlwm.core.types import Tensor


def clipped_cross_entropy(logits: Tensor, labels: Tensor, cutoff: float = 0.0) -> Tensor:
    """max(cross-entropy - cutoff, 0) in nats, of `logits` [..., K] for `labels` [...].

    Each element is clipped before any averaging, so one that is already easy has no gradient.
    """
    nats = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, tf.cast(logits, tf.float32))
    return tf.nn.relu(nats - cutoff) if cutoff else nats


def huber(error: Tensor) -> Tensor:
    """error^2 / 2 up to a size of 1, and linear beyond. Elementwise."""
    size = tf.abs(tf.cast(error, tf.float32))
    inner = tf.minimum(size, 1.0)
    return inner * (size - inner / 2)


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of `values` where the bool `mask` of the same shape is set; 0 if it never is."""
    count = tf.reduce_sum(tf.cast(mask, tf.float32))
    return tf.reduce_sum(tf.where(mask, values, 0.0)) / tf.maximum(count, 1.0)


def objective(terms: Mapping[str, Tensor]) -> Tensor:
    """What training minimises: the sum of the terms. One with a `/` in its name is only logged."""
    return sum(value for name, value in terms.items() if "/" not in name)
