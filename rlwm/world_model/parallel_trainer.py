"""Data-parallel updates over the devices of one node, through `tf.distribute`."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from rlwm.core.config import TrainingConfig
from rlwm.core.protocols import WorldModel
from rlwm.core.runtime import PerEncoding
from rlwm.core.types import Tensor, Windows
from rlwm.world_model.tallies import Tallying
from rlwm.world_model.trainer import Trainer


class ParallelTrainer(Trainer):
    """Each device takes the gradient on its part of a batch, and one optimizer applies the sum.

    The weights stay ordinary variables on the first device. So any model works unchanged, a
    checkpoint fits any number of devices, and clipping and codebooks see the whole batch.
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
        replicas = self._strategy.num_replicas_in_sync
        reporters: list[Tallying] = []  # The same on every device.
        seeds = tf.random.experimental.stateless_split(seed, replicas)

        def deal(context: tf.distribute.experimental.ValueContext) -> tuple[Windows, Tensor]:
            index = context.replica_id_in_sync_group
            return Windows(*(field[index::replicas] for field in windows)), seeds[index]

        def lessons_of(part: Windows, own_seed: Tensor) -> tuple[Any, ...]:
            # Losses are means over valid targets, of which the parts may hold different numbers.
            weight = self._valid_targets(part) / self._valid_targets(windows)
            losses, gradients, reported = self._lessons(part, step, own_seed, weight)
            reporters[:] = reported
            return losses, gradients, list(reported.values())

        parts = self._strategy.experimental_distribute_values_from_function(deal)
        results = self._strategy.run(lessons_of, parts)
        with tf.device(self._strategy.extended.worker_devices[0]):  # Or the sums go to the CPU.
            losses, gradients, totals = tf.nest.map_structure(
                lambda values: self._strategy.reduce("SUM", values, axis=None), results
            )
        self._apply(gradients, dict(zip(reporters, totals, strict=True)), rate)
        return losses

    def _valid_targets(self, windows: Windows) -> Tensor:
        return tf.reduce_sum(tf.cast(windows.valid[:, self.model.context :], tf.float32))
