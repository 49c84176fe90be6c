"""The one trainer that fits every world model."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from rlwm.core.config import TrainingConfig
from rlwm.core.optimizers import build_optimizer
from rlwm.core.protocols import WorldModel
from rlwm.core.runtime import PerEncoding, precision
from rlwm.core.schedules import Clock, multiplier
from rlwm.core.types import Array, Arrays, Metrics, Tensor, Windows
from rlwm.core.variables import assign_arrays, to_arrays


class Trainer:
    """Runs batches of updates, and owns the optimizer."""

    def __init__(self, model: WorldModel, config: TrainingConfig) -> None:
        self.model, self.config = model, config
        self._optimizer = build_optimizer(
            config.optimizer, model.trainable_variables, loss_scaling=precision() == "mixed_float16"
        )
        self._update = PerEncoding(model, self._one_update)
        self._updates = PerEncoding(model, self._many_updates, xla=False)
        self._loss = PerEncoding(model, model.loss)

    def fit(self, sample: Callable[[int], Windows], clocks: list[Clock], seed: Array) -> Metrics:
        """One update per clock, on windows drawn by `sample(count)`. Returns mean losses."""
        count, size = len(clocks), self.config.batch_size
        batches = Windows(*(a.reshape(count, size, *a.shape[1:]) for a in sample(count * size)))
        base_rate = self.config.optimizer.learning_rate
        rates = [base_rate * multiplier(self.config.schedule, clock) for clock in clocks]
        steps = [clock.step for clock in clocks]
        losses = self._updates(
            batches, np.array(steps, np.float32), np.array(rates, np.float32), seed
        )
        return {name: float(value) for name, value in losses.items()}

    def measure(self, windows: Windows, step: int, seed: Array) -> Metrics:
        """The losses on one batch, with no update."""
        losses = self._loss(windows, tf.constant(step, tf.float32), seed)
        return {name: float(value) for name, value in losses.items()}

    def get_arrays(self) -> Arrays:
        return to_arrays(self._optimizer.variables)

    def set_arrays(self, arrays: Arrays) -> None:
        assign_arrays(self._optimizer.variables, arrays)

    def _many_updates(
        self, batches: Windows, steps: Tensor, rates: Tensor, seed: Tensor
    ) -> dict[str, Tensor]:
        count = steps.shape[0]
        seeds = tf.random.experimental.stateless_split(seed, count)

        def update(index: Tensor) -> dict[str, Tensor]:
            batch = Windows(*(field[index] for field in batches))
            return self._update(batch, steps[index], rates[index], seeds[index])

        totals = update(tf.constant(0))
        for index in tf.range(1, count):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            totals = tf.nest.map_structure(tf.add, totals, update(index))
        return {name: total / count for name, total in totals.items()}

    def _one_update(
        self, windows: Windows, step: Tensor, rate: Tensor, seed: Tensor
    ) -> dict[str, Tensor]:
        variables = self.model.trainable_variables
        with tf.GradientTape() as tape:
            losses = self.model.loss(windows, step, seed)
            total = self._optimizer.scale_loss(tf.add_n(list(losses.values())))
        gradients = tape.gradient(total, variables, unconnected_gradients="zero")
        self._optimizer.learning_rate.assign(rate)
        self._optimizer.apply([tf.convert_to_tensor(g) for g in gradients], variables)
        return losses
