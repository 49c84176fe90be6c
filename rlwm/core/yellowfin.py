"""YellowFin (Zhang and Mitliagkas 2017): momentum SGD that tunes its own rate and momentum."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from rlwm.core.types import Tensor

_CURVATURE_WINDOW = 20
_LEAST_VARIANCE = 1e-6


def best_rate_and_momentum(
    h_min: Tensor, h_max: Tensor, variance: Tensor, distance: Tensor
) -> tuple[Tensor, Tensor]:
    """For a noisy quadratic with curvatures from `h_min` to `h_max`, `distance` from its minimum.

    All are float64 scalars. The momentum is at least x^2, where p x = (1 - x)^3 and
    p = (distance h_min)^2 / (2 variance), and at least what the range of curvatures needs.
    """
    p = (distance * h_min) ** 2 / (2 * variance)
    y = -(((p + tf.sqrt(p**2 + 4 * p**3 / 27)) / 2) ** (1 / 3))
    spread = tf.sqrt(h_max / h_min)
    root = tf.maximum(1 + y - p / (3 * y), (spread - 1) / (spread + 1))
    return (1 - root) ** 2 / h_min, root**2


class YellowFin(keras.optimizers.Optimizer):
    """Starts at `learning_rate` with no momentum. `decay` is that of all its running averages.

    A later `learning_rate`, as from a schedule, scales the tuned rate by its share of the first.
    """

    def __init__(self, *, learning_rate: float, decay: float, **options: Any) -> None:
        super().__init__(learning_rate=learning_rate, **options)
        self.first_rate, self.decay = learning_rate, decay

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        super().build(variables)
        self._velocities, self._mean_gradients = self.add_optimizer_variables(
            variables, ["velocity", "mean_gradient"]
        )
        self.rate = self._number("rate", start=self.first_rate)
        self.momentum = self._number("momentum")
        self._tunings = self._number("tunings")
        self._log_squares = self._number("log_squares", shape=(_CURVATURE_WINDOW,))
        self._statistics = self._number("statistics", shape=(5,))
        self._distance = self._number("distance")

    def _number(self, name: str, start: float = 0.0, shape: tuple[int, ...] = ()) -> Any:
        return self.add_variable(shape, keras.initializers.Constant(start), "float64", name=name)

    def _backend_update_step(
        self, gradients: Sequence[Tensor], variables: Sequence[Any], learning_rate: Tensor
    ) -> None:
        gradients = [tf.convert_to_tensor(gradient) for gradient in gradients]
        indices = [self._get_variable_index(variable) for variable in variables]
        rate = tf.cast(self.rate / self.first_rate, tf.float32) * learning_rate
        momentum = tf.cast(self.momentum, tf.float32)
        for gradient, variable, index in zip(gradients, variables, indices, strict=True):
            velocity = momentum * self._velocities[index] + gradient
            self.assign(self._velocities[index], velocity)
            self.assign_sub(variable, rate * velocity)
        square = _squared_norm(gradients)
        means = [self._mean_gradients[index] for index in indices]
        # A zero gradient would pass for zero curvature, and so for an endless rate.
        tf.cond(square > 0, lambda: self._tune(gradients, means, square), lambda: None)

    def _tune(self, gradients: list[Tensor], means: list[Any], square: Tensor) -> None:
        self.assign_add(self._tunings, 1)
        is_first, log_square = tf.equal(self._tunings, 1), tf.math.log(square)
        earlier = tf.where(is_first, log_square, self._log_squares[1:])
        window = tf.concat([earlier, log_square[None]], 0)
        self.assign(self._log_squares, window)

        nonzero = tf.add_n([tf.math.count_nonzero(gradient) for gradient in gradients])
        density = nonzero / sum(gradient.shape.num_elements() for gradient in gradients)
        news = [tf.reduce_min(window), tf.reduce_max(window), tf.sqrt(square), square, density]
        averages = self._average(self._statistics, tf.stack(news))
        lowest, highest, norm, square, density = tf.unstack(averages)
        variance = square - _squared_norm(list(map(self._average, means, gradients)))
        rate, momentum = best_rate_and_momentum(
            h_min=density * tf.exp(lowest),
            h_max=density * tf.exp(highest),
            variance=density * tf.maximum(variance, _LEAST_VARIANCE),
            distance=self._average(self._distance, norm / square) / tf.sqrt(density),
        )
        # One gradient has no variance to go by.
        share = tf.cast(~is_first, tf.float64) * (1 - self.decay)
        self.assign_add(self.rate, share * (rate - self.rate))
        self.assign_add(self.momentum, share * (momentum - self.momentum))

    def _average(self, slot: Any, value: Tensor) -> Tensor:
        """Move a running average that has no bias towards its start, and return it."""
        decay = tf.constant(self.decay, tf.float64)
        share = tf.cast((1 - decay) / (1 - decay**self._tunings), value.dtype)
        average = slot + share * (value - slot)
        self.assign(slot, average)
        return average


def _squared_norm(tensors: list[Tensor]) -> Tensor:
    return 2 * tf.cast(tf.add_n([tf.nn.l2_loss(tensor) for tensor in tensors]), tf.float64)
