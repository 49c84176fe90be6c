"""Data-parallel updates over the devices of one node, through `tf.distribute`."""

from collections.abc import Sequence

import tensorflow as tf

from rlwm.core.config import TrainingConfig
from rlwm.core.protocols import WorldModel
from rlwm.core.runtime import PerEncoding
from rlwm.core.types import Tensor, Windows
from rlwm.world_model.trainer import Trainer


class ParallelTrainer(Trainer):
    """Each device takes the gradient on its part of a batch, and one optimizer applies the sum.

    The weights stay ordinary variables on the first device. So any model works unchanged, a
    checkpoint fits any number of devices, and clipping sees the whole batch's gradient.
    """

    def __init__(self, model: WorldModel, config: TrainingConfig, devices: Sequence[str]) -> None:
        super().__init__(model, config)
        self._strategy = tf.distribute.MirroredStrategy(
            list(devices), tf.distribute.ReductionToOneDevice(devices[0])
        )
        self._update = PerEncoding(model, self._one_update, xla=False)  # XLA spans one device.

    def _one_update(
        self, windows: Windows, step: Tensor, rate: Tensor, seed: Tensor
    ) -> dict[str, Tensor]:
        replicas, variables = self._strategy.num_replicas_in_sync, self.model.trainable_variables
        seeds = tf.random.experimental.stateless_split(seed, replicas)

        def deal(context: tf.distribute.experimental.ValueContext) -> tuple[Windows, Tensor]:
            index = context.replica_id_in_sync_group
            return Windows(*(field[index::replicas] for field in windows)), seeds[index]

        def gradients_on(part: Windows, own_seed: Tensor) -> tuple[dict[str, Tensor], list[Tensor]]:
            # Losses are means over valid targets, of which the parts may hold different numbers.
            weight = self._valid_targets(part) / self._valid_targets(windows)
            with tf.GradientTape() as tape:
                losses = self.model.loss(part, step, own_seed)
                losses = {name: weight * value for name, value in losses.items()}
                total = self._optimizer.scale_loss(tf.add_n(list(losses.values())))
            gradients = zip(variables, tape.gradient(total, variables), strict=True)
            return losses, [
                tf.zeros_like(variable) if gradient is None else tf.convert_to_tensor(gradient)
                for variable, gradient in gradients
            ]

        parts = self._strategy.experimental_distribute_values_from_function(deal)
        results = self._strategy.run(gradients_on, parts)
        with tf.device(self._strategy.extended.worker_devices[0]):  # Or the sums go to the CPU.
            losses, gradients = tf.nest.map_structure(
                lambda values: self._strategy.reduce("SUM", values, axis=None), results
            )
        self._optimizer.learning_rate.assign(rate)
        self._optimizer.apply(gradients, variables)
        return losses

    def _valid_targets(self, windows: Windows) -> Tensor:
        return tf.reduce_sum(tf.cast(windows.valid[:, self.model.context :], tf.float32))
