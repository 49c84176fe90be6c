"""Deep Q-learning (Mnih et al. 2015), with the parts of Rainbow (Hessel et al. 2018) as options."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from rlwm.agents import networks
from rlwm.agents.augmentation import random_shift
from rlwm.agents.config import check_shiftable
from rlwm.agents.dqn.config import DQNConfig
from rlwm.agents.dqn.heads import Distribution, Mean
from rlwm.agents.dqn.losses import importance, priority_of
from rlwm.agents.off_policy import Fitted, ReplayAgent
from rlwm.core.optimizers import between_calls, build_optimizer
from rlwm.core.runtime import compiled
from rlwm.core.tracing import traced_as_written
from rlwm.core.types import Arrays, EnvSpec, Tensor
from rlwm.core.variables import assign_arrays, to_arrays
from rlwm.replay.sampling import Transitions

_FIGURES = ("loss", "value")
_OUTPUT_GAIN = 0.1  # First targets are then made of rewards, not of the initial weights.


class DQN(ReplayAgent):
    def __init__(self, config: DQNConfig, env_spec: EnvSpec, feature_spec: tf.TensorSpec) -> None:
        super().__init__(config)
        check_shiftable(tuple(feature_spec.shape), config.random_shift)
        self.config = config
        self._head = Distribution(config.distribution) if config.distribution else Mean()
        self.network, self.target_network = (
            _q_network(config, feature_spec, env_spec.action_count, self._head.size)
            for _ in range(2)
        )
        self.copy_to_target()
        self._optimizer = build_optimizer(config.optimizer, self.network.trainable_variables)
        self._update = compiled(self._one_update)
        self._updates_in_turn: Any = None

    def action_values(self, features: Tensor) -> Tensor:
        return self._head.value(self.network(features))

    def fit(self, batches: Transitions, rng: np.random.Generator) -> Fitted:
        seeds = rng.integers(2**31, size=(len(batches.action), 2, 2), dtype=np.int32)
        if self._updates_in_turn is None:  # One graph serves any number of updates.
            specs = tf.nest.map_structure(_of_any_length, (batches, seeds))
            graph: Any = compiled(self._all_updates, xla=False)
            self._updates_in_turn = graph.get_concrete_function(*specs)
        figures, priorities = self._updates_in_turn(batches, seeds)
        metrics = dict(zip(_FIGURES, figures.numpy().tolist(), strict=True))
        return Fitted(metrics, priorities.numpy() if self.config.prioritized else None)

    def copy_to_target(self) -> None:
        for target, weight in zip(self.target_network.weights, self.network.weights, strict=True):
            target.assign(weight)

    def get_weights(self) -> Arrays:
        return to_arrays(self._variables())

    def set_weights(self, arrays: Arrays) -> None:
        assign_arrays(self._variables(), arrays)

    def _variables(self) -> list[Any]:
        return [*self.network.weights, *self.target_network.weights, *self._optimizer.variables]

    @traced_as_written
    def _all_updates(self, batches: Transitions, seeds: Tensor) -> tuple[Tensor, Tensor]:
        figures, priorities = tf.map_fn(
            traced_as_written(lambda each: self._update(*each)),
            (batches, seeds),
            fn_output_signature=(tf.float32, tf.float32),
            parallel_iterations=1,
        )
        between_calls(self._optimizer)
        return tf.reduce_mean(figures, 0), priorities

    @traced_as_written
    def _one_update(self, batch: Transitions, seeds: Tensor) -> tuple[Tensor, Tensor]:
        features = random_shift(batch.features, self.config.random_shift, seeds[0])
        later = random_shift(batch.later_features, self.config.random_shift, seeds[1])
        target = self._head.target(self._at_best_action(later), batch.reward, batch.discount)
        with tf.GradientTape() as tape:
            outputs = _of_action(self.network(features), batch.action)
            miss = self._head.miss(outputs, target)
            loss = tf.reduce_mean(importance(batch.priority) * miss.loss)
        variables = self.network.trainable_variables
        self._optimizer.apply(tape.gradient(loss, variables), variables)
        return tf.stack([loss, tf.reduce_mean(self._head.value(outputs))]), priority_of(miss.error)

    def _at_best_action(self, features: Tensor) -> Tensor:
        """The target network's outputs. In double Q-learning the other network picks the action."""
        outputs = self.target_network(features)
        values = self.action_values(features) if self.config.double else self._head.value(outputs)
        return _of_action(outputs, tf.argmax(values, -1))


def _q_network(config: DQNConfig, features: tf.TensorSpec, actions: int, size: int) -> keras.Model:
    """Features [B, ...] to outputs [B, A, size]."""
    inputs, scaled = networks.inputs_for(features)
    hidden = networks.torso(scaled, config.network)

    def head(rows: int) -> Tensor:
        return keras.layers.Reshape((rows, size))(networks.dense(rows * size, _OUTPUT_GAIN)(hidden))

    outputs = head(actions)
    if config.dueling:
        outputs = head(1) + outputs - keras.ops.mean(outputs, 1, keepdims=True)
    return keras.Model(inputs, outputs)


def _of_action(outputs: Tensor, action: Tensor) -> Tensor:
    """[B, A, size] and [B] to [B, size]."""
    return tf.reduce_sum(outputs * tf.one_hot(action, outputs.shape[1])[..., None], 1)


def _of_any_length(array: Tensor) -> tf.TensorSpec:
    return tf.TensorSpec([None, *array.shape[1:]], array.dtype)
