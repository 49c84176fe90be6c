"""Q(lambda) (Peng and Williams 1996) on tile-coded blobs, learned from the real replay.

After each rollout it draws sequences, computes their targets once with a running average of the
network, and fits them in shuffled batches (as in Daley and Amato 2019). The average also acts.
"""

import math

import numpy as np
import tensorflow as tf

from rlwm.agents.config import Annealed, QLambdaConfig
from rlwm.agents.q_lambda.embedding import Embedding
from rlwm.agents.q_lambda.lookahead import Lookahead
from rlwm.agents.q_lambda.network import QNetwork, host_values
from rlwm.agents.returns import lambda_returns
from rlwm.core.protocols import States, WorldModel
from rlwm.core.runtime import compiled
from rlwm.core.seeds import generator
from rlwm.core.types import (
    Array,
    Arrays,
    Decision,
    EnvSpec,
    Metrics,
    Tensor,
    Trajectory,
    group,
    nest,
)
from rlwm.nn.layers import traced_as_written
from rlwm.nn.losses import huber
from rlwm.nn.optimizers import between_calls, build_optimizer
from rlwm.nn.weights import Named, assign_arrays, named_slots, named_weights, to_arrays
from rlwm.perception.blobs import BLOB_COUNT, FACTS_ROW
from rlwm.perception.tiles import Tiles, tile_code
from rlwm.replay.sampling import Sequences, sequences

_RECENCY = 0.7  # Starts are drawn at this power of a uniform share, so newer ones more often.
_RESCALING_RATE = 0.1
_LEAST_SCALE = 0.1  # Or noise would be magnified until a reward is found.
_HUBER_DELTA = 2.0  # in deviations of the return
_UPDATES_SIGNATURE = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None, None])]


class QLambda:
    runs_on_host = True

    def __init__(
        self, config: QLambdaConfig, env_spec: EnvSpec, feature_spec: tf.TensorSpec
    ) -> None:
        self.config, self.embedding = config, Embedding(config.embedding_units)
        sizes = (config.embedding_units, config.hidden_units, env_spec.action_names)
        self.network, self.average = QNetwork(*sizes), QNetwork(*sizes)
        self._set_average(self.network.get_weights())
        self._optimizer = build_optimizer(config.optimizer, self.network.trainable_variables)
        self._scale = np.float32(1)  # of the returns
        self._steps, self._epsilon = 0, 1.0
        self._action_names = env_spec.action_names
        self._update = compiled(self._one_update)
        self._updates = tf.function(self._all_updates, input_signature=_UPDATES_SIGNATURE)
        sums = tf.TensorSpec([None, config.embedding_units])
        self._values = tf.function(self.average.values, input_signature=[sums], autograph=False)

    def action_values(self, features: Array) -> Array:
        """Tables [..., rows, columns] to [..., A]."""
        sums = self.embedding(tile_code(_flattened(features)), averaged=True)
        sums = sums.reshape(*features.shape[:-2], -1)
        return self._scale * host_values(sums, self._average_weights, self.average.basis)

    def act(self, features: Array, noise: Array, temperature: Array) -> Decision:
        epsilon = min(float(temperature) * self._epsilon, 1.0)
        best, count = self._preferences(features).argmax(-1), noise.shape[1]
        action = np.where(noise[:, 0] < epsilon, noise[:, -1] * count, best).astype(np.int32)
        chance = epsilon / count + (1 - epsilon) * (action == best)
        return Decision(action, np.log(chance, dtype=np.float32))

    def action_probabilities(self, features: Array) -> Array:
        values = self._preferences(features)
        best = np.eye(values.shape[-1])[values.argmax(-1)]
        return self._epsilon / values.shape[-1] + (1 - self._epsilon) * best

    def value(self, features: Array) -> Array:
        return self.action_values(features).max(-1)

    def learn(self, trajectory: Trajectory, progress: float, seed: Tensor) -> Metrics:
        """The trajectory's steps are in the replay already, so only their number matters."""
        config, now = self.config, self.config.annealed(progress)
        before, self._steps = self._steps, self._steps + math.prod(trajectory.reward.shape)
        updates = self._updates_by(self._steps) - self._updates_by(before)
        if not updates:
            return {}
        rng, size = generator(*np.asarray(seed).tolist()), updates * config.batch_size
        count = math.ceil(size / config.passes / config.sequence_length)
        starts = (len(self._replay) * rng.random(count) ** _RECENCY).astype(np.int64)
        drawn = sequences(self._replay, starts, config.sequence_length)
        if not (steps := np.flatnonzero(drawn.valid)).size:
            return {}
        targets = self._targets(drawn, now).ravel()
        self._follow_scale(targets[steps])
        order = np.concatenate([rng.permutation(steps) for _ in range(config.passes)])
        loss = self._fit(drawn, targets, np.resize(order, (updates, config.batch_size)), now, rng)
        self._update_average(now.average_rate)
        self._epsilon = now.epsilon
        return {"loss": loss, "value": float(targets[steps].mean()), "epsilon": now.epsilon}

    def get_arrays(self) -> Arrays:
        groups = nest(embedding=self.embedding.get_arrays(), dense=to_arrays(self._variables()))
        numbers = {"steps": self._steps, "epsilon": self._epsilon, "scale": self._scale}
        return groups | {name: np.array(number) for name, number in numbers.items()}

    def set_arrays(self, arrays: Arrays) -> None:
        assign_arrays(self._variables(), group(arrays, "dense"))
        self.embedding.set_arrays(group(arrays, "embedding"))
        self._steps, self._epsilon = int(arrays["steps"]), float(arrays["epsilon"])
        self._scale = np.float32(arrays["scale"])
        self._set_average(self.average.get_weights())

    def open_replay(self, real: States) -> None:
        self._replay = real

    def open_model(self, model: WorldModel) -> None:
        # The mean over actions, as the best of them would add its noise.
        self._lookahead = Lookahead(
            model, self._action_names, lambda tables: self.action_values(tables).mean(-1)
        )

    def planner_merits(
        self, features: Array, horizon: int, width: int, policy_weight: float
    ) -> Array:
        merits, rows = self.action_values(features), _in_play(features)
        prior = policy_weight / self.config.lookahead_weight * merits[rows]
        merits[rows] = self._lookahead.search(features[rows], prior, horizon, width)
        return merits

    def _preferences(self, features: Array) -> Array:
        """[B, A]: the action values, and what the look-ahead adds to them."""
        values = self.action_values(features)
        if steps := self.config.lookahead_steps:
            rows = _in_play(features)
            ahead = self._lookahead.advantages(features[rows], steps)
            values[rows] += self.config.lookahead_weight * ahead
        return values

    def _variables(self) -> Named:
        slots = named_slots(self._optimizer, self.network)
        return nest(
            network=named_weights(self.network),
            average=named_weights(self.average),
            optimizer=slots,
        )

    def _updates_by(self, steps: int) -> int:
        config = self.config
        return int(max(steps - config.warmup_steps, 0) * config.replay_ratio / config.batch_size)

    def _targets(self, drawn: Sequences, now: Annealed) -> Array:
        """[T, B]."""
        tiles = tile_code(_flattened(drawn.features))
        self.embedding.count(tiles)
        best = self._values(self.embedding(tiles, averaged=True)).numpy().max(-1)
        values = self._scale * best.reshape(drawn.features.shape[:2])
        steps = (drawn.reward, values[1:], drawn.continuation, drawn.valid)
        return lambda_returns(*steps, gamma=now.gamma, lam=now.lam)

    def _follow_scale(self, targets: Array) -> None:
        """Change the unit of the outputs, and no value (van Hasselt et al. 2016)."""
        old = self._scale
        new = old + _RESCALING_RATE * (max(targets.std(), _LEAST_SCALE) - old)
        for network in (self.network, self.average):
            network.head.assign(network.head.numpy() * np.float32(old / new))
        self._scale = np.float32(new)

    def _update_average(self, rate: float) -> None:
        self.embedding.update_average(rate)
        pairs = zip(self.average.get_weights(), self.network.get_weights(), strict=True)
        self._set_average([old + rate * (new - old) for old, new in pairs])

    def _set_average(self, weights: list[Array]) -> None:
        self.average.set_weights(weights)
        self._average_weights = weights

    def _fit(
        self,
        drawn: Sequences,
        targets: Array,
        batches: Array,
        now: Annealed,
        rng: np.random.Generator,
    ) -> float:
        """One update for each row of `batches` [U, B], which index the flattened steps."""
        config, features = self.config, _flattened(drawn.features)
        rate, decay = (
            config.embedding_rate * now.rate_share,
            config.embedding_decay * now.rate_share,
        )
        pending: list[Tiles] = []  # Those of the update whose gradient is awaited.

        def exchange(update: Array, gradient: Array) -> Array:
            """Apply the last update's gradient to the embedding, and give the next one's sums."""
            if pending:
                self.embedding.descend(pending.pop(), gradient, rate, decay)
            if update == len(batches):
                return gradient
            pending.append(tile_code(features[batches[update]], rng, config.dropout))
            return self.embedding(pending[0], averaged=False) / np.float32(1 - config.dropout)

        self._exchange = exchange
        self._optimizer.learning_rate.assign(config.optimizer.learning_rate * now.rate_share)
        scaled = (targets[batches] / self._scale).astype(np.float32)
        return float(self._updates(drawn.action.ravel()[batches], scaled))

    @traced_as_written
    def _all_updates(self, actions: Tensor, targets: Tensor) -> Tensor:
        """The mean loss. Each update calls back to the host once, for the embedding."""
        count, size = tf.shape(actions)[0], self.config.batch_size
        zeros = tf.zeros([size, self.config.embedding_units])

        def exchanged(index: Tensor, gradient: Tensor) -> Tensor:
            sums = tf.numpy_function(lambda *a: self._exchange(*a), [index, gradient], tf.float32)
            return tf.ensure_shape(sums, zeros.shape)

        def update(index: Tensor, sums: Tensor, total: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            batch = (tf.ensure_shape(x[index], [size]) for x in (actions, targets))
            loss, gradient = self._update(sums, *batch)
            return index + 1, exchanged(index + 1, gradient), total + loss

        first = (0, exchanged(tf.constant(0), zeros), 0.0)
        *_, total = tf.while_loop(lambda i, *_: i < count, update, first, parallel_iterations=1)
        between_calls(self._optimizer)
        return total / tf.cast(count, tf.float32)

    @traced_as_written
    def _one_update(self, sums: Tensor, action: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Update the dense layers. Returns the loss, and its gradient for the `sums` [B, D]."""
        with tf.GradientTape() as tape:
            tape.watch(sums)
            values = self.network.values(sums)
            error = tf.reduce_sum(values * tf.one_hot(action, values.shape[1]), -1) - target
            loss = _HUBER_DELTA**2 * tf.reduce_mean(huber(error / _HUBER_DELTA))
        variables = self.network.trainable_variables
        of_sums, *of_variables = tape.gradient(loss, [sums, *variables])
        self._optimizer.apply(of_variables, variables)
        return loss, of_sums


def _in_play(features: Array) -> Array:
    """The rows to search from. An idle one has no blobs. If all are idle, all are searched."""
    counts = features[:, FACTS_ROW, BLOB_COUNT]
    return np.flatnonzero(counts >= min(counts.max(), 1))


def _flattened(features: Array) -> Array:
    return features.reshape(-1, *features.shape[-2:])
