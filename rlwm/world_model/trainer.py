"""The one trainer that fits every world model."""

import numpy as np
import tensorflow as tf

from rlwm.core.config import TrainingConfig
from rlwm.core.optimizers import between_calls, build_optimizer
from rlwm.core.protocols import WorldModel
from rlwm.core.runtime import PerEncoding, precision
from rlwm.core.schedules import Clock, multiplier
from rlwm.core.tracing import traced_as_written
from rlwm.core.types import Array, Arrays, Metrics, Tensor, Windows
from rlwm.core.variables import assign_arrays, to_arrays
from rlwm.world_model import tallies
from rlwm.world_model.losses import objective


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

    def fit(self, windows: Windows, clocks: list[Clock], seed: Array) -> Metrics:
        """One update per clock, each on the next batch of `windows`. Returns mean losses."""
        count, size = len(clocks), self.config.batch_size
        batches = Windows(*(a.reshape(count, size, *a.shape[1:]) for a in windows))
        base_rate = self.config.optimizer.learning_rate
        rates = [base_rate * multiplier(self.config.schedule, clock) for clock in clocks]
        steps = [clock.step for clock in clocks]
        plan = (batches, np.array(steps, np.float32), np.array(rates, np.float32))
        # A phase's last call may be short. With the usual shapes it needs no second compilation.
        plan = tf.nest.map_structure(lambda a: _padded(a, self.config.updates_per_call), plan)
        losses = self._updates(*plan, np.array(count, np.int32), seed)
        return {name: float(value) for name, value in losses.items()}

    def measure(self, windows: Windows, step: int, seed: Array) -> Metrics:
        """The losses on one batch, with no update."""
        losses = self._loss(windows, tf.constant(step, tf.float32), seed)
        return {name: float(value) for name, value in losses.items()}

    def get_arrays(self) -> Arrays:
        return to_arrays(self._optimizer.variables)

    def set_arrays(self, arrays: Arrays) -> None:
        assign_arrays(self._optimizer.variables, arrays)

    @traced_as_written
    def _many_updates(
        self, batches: Windows, steps: Tensor, rates: Tensor, count: Tensor, seed: Tensor
    ) -> dict[str, Tensor]:
        seeds = tf.random.experimental.stateless_split(seed, steps.shape[0])
        names: list[str] = []  # Known only once the loop's body has been traced.

        def update(index: Tensor, history: Tensor) -> tuple[Tensor, Tensor]:
            batch = Windows(*(field[index] for field in batches))
            losses = self._update(batch, steps[index], rates[index], seeds[index])
            names[:] = losses
            return index + 1, history.write(index, tf.stack(list(losses.values())))

        _, history = tf.while_loop(
            lambda index, _: index < count,
            update,
            (0, tf.TensorArray(tf.float32, count)),
            parallel_iterations=1,
        )
        between_calls(self._optimizer)
        means = tf.reduce_mean(history.stack(), 0)
        return {name: means[place] for place, name in enumerate(names)}

    def _one_update(
        self, windows: Windows, step: Tensor, rate: Tensor, seed: Tensor
    ) -> dict[str, Tensor]:
        losses, gradients, reported = self._lessons(windows, step, seed)
        self._apply(gradients, reported, rate)
        return losses

    def _lessons(
        self, windows: Windows, step: Tensor, seed: Tensor, weight: Tensor = 1.0
    ) -> tuple[dict[str, Tensor], list[Tensor], tallies.Tallies]:
        """The losses and their gradients, both times `weight`, and what the layers tallied."""
        variables = self.model.trainable_variables
        with tf.GradientTape() as tape, tallies.collecting() as reported:
            terms = self.model.loss(windows, step, seed)
            losses = {name: weight * value for name, value in terms.items()}
            total = self._optimizer.scale_loss(objective(losses))
        gradients = [
            tf.zeros_like(variable) if gradient is None else tf.convert_to_tensor(gradient)
            for variable, gradient in zip(variables, tape.gradient(total, variables), strict=True)
        ]
        return losses, gradients, reported

    def _apply(self, gradients: list[Tensor], reported: tallies.Tallies, rate: Tensor) -> None:
        self._optimizer.learning_rate.assign(rate)
        self._optimizer.apply(gradients, self.model.trainable_variables)
        tallies.settle(reported)


def _padded(array: Array, length: int) -> Array:
    missing = length - len(array)
    return np.pad(array, [(0, missing)] + [(0, 0)] * (array.ndim - 1)) if missing > 0 else array
