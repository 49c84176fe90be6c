"""Many independent random draws from one stateless seed."""

import tensorflow as tf

from rlwm.core.types import Tensor


class Noise:
    """The n-th draw depends only on the seed and on n.

    Draws are counted while a function is traced, so make a new `Noise` inside a loop's body.
    """

    def __init__(self, seed: Tensor) -> None:
        # Hashed first, so that neighbouring seeds do not share draws.
        self._seed = tf.random.experimental.stateless_split(seed, 1)[0]
        self._draws = 0

    def uniform(self, shape: Tensor) -> Tensor:
        """From 0 up to, but not including, 1."""
        return tf.random.stateless_uniform(shape, self._next_seed())

    def normal(self, shape: Tensor) -> Tensor:
        return tf.random.stateless_normal(shape, self._next_seed())

    def gumbel(self, shape: Tensor) -> Tensor:
        """Added to logits, it makes their largest a draw from their softmax."""
        return -tf.math.log(-tf.math.log(tf.maximum(self.uniform(shape), 1e-10)))

    def chance(self, probability: Tensor, shape: Tensor) -> Tensor:
        """Booleans, each true with this probability."""
        return self.uniform(shape) < probability

    def truncated_normal(self, deviation: float, shape: Tensor) -> Tensor:
        return tf.random.stateless_truncated_normal(shape, self._next_seed(), stddev=deviation)

    def categorical(self, logits: Tensor) -> Tensor:
        """One class [B] int32 from each row of `logits`, [B, K]."""
        return self.categoricals(logits, 1)[:, 0]

    def categoricals(self, logits: Tensor, count: int) -> Tensor:
        """As many independent ones from each row, [B, count]."""
        return tf.random.stateless_categorical(logits, count, self._next_seed(), tf.int32)

    def _next_seed(self) -> Tensor:
        self._draws += 1
        return tf.bitwise.bitwise_xor(self._seed, [0, self._draws])


def dropout(x: Tensor, rate: float, noise: Noise | None) -> Tensor:
    """Zero a share `rate` of `x`, keeping its mean. With no `noise`, as in a dream, do nothing."""
    if noise is None or rate == 0:
        return x
    return x * (tf.cast(noise.chance(1 - rate, tf.shape(x)), x.dtype) * (1 / (1 - rate)))
