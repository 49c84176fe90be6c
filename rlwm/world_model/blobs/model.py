"""The blob model behind the world-model protocol.

A blob's next velocity is the sum of its tiles' learned vectors, so all blobs share the weights.
Blobs keep their shapes, and none appears or vanishes: it is a model of the next few steps.
"""

from typing import Literal

import numpy as np
import tensorflow as tf

from rlwm.core.protocols import Footage
from rlwm.core.types import Array, Arrays, EnvSpec, Imagined, Tensor, Windows, group, nest
from rlwm.nn.layers import Module
from rlwm.nn.losses import huber
from rlwm.perception import blobs
from rlwm.perception.blobs import ACTION, BLOB_TABLE_SHAPE, FACTS_ROW, Blobs
from rlwm.world_model.base import NeuralModel, Outcome, OutcomeHead
from rlwm.world_model.blobs import motion
from rlwm.world_model.blobs.motion import Facts
from rlwm.world_model.config import BlobsConfig

_OUTCOME_WIDTH = 8
_HUBER_DELTA = 4.0  # half pixels
# One rate then suits velocities of many half pixels, and a dense layer.
_VELOCITY_UNIT = 10.0
_ACTION_PLACE = np.zeros(BLOB_TABLE_SHAPE, bool)
_ACTION_PLACE[FACTS_ROW, ACTION] = True


class BlobNetwork(Module):
    def __init__(self, config: BlobsConfig) -> None:
        super().__init__()
        self.velocities = self.add_weight((1 << motion.MOTION_BITS, 2), "zeros", name="velocities")
        shape = (1 << motion.OUTCOME_BITS, _OUTCOME_WIDTH)
        self.signs = self.add_weight(shape, "random_normal", name="signs")
        self.head = OutcomeHead(_OUTCOME_WIDTH, config.heads)

    def velocity(self, tiles: list[Tensor]) -> Tensor:
        """K of [B, N] to [B, N, 2]."""
        return _VELOCITY_UNIT * _summed(self.velocities, tiles)

    def outcome(self, tiles: list[Tensor], present: Tensor) -> Outcome:
        signs = tf.where(present[..., None], _summed(self.signs, tiles), -1.0)
        return self.head.predict(tf.reduce_max(signs, 1))


class BlobModel(NeuralModel):
    """Its state and its features are both a frame's table of blobs, as `Blobs` gives it."""

    finite_memory: Literal[True] = True
    context = targets = 1
    graph_version = 0  # A new choice of player changes the tables, and no function of them.

    def __init__(self, config: BlobsConfig, env_spec: EnvSpec) -> None:
        self.config, self.network, self._blobs = config, BlobNetwork(config), Blobs(env_spec)
        self.feature_spec, self._frame_shape = self._blobs.feature_spec, env_spec.observation_shape
        self._moves = blobs.moves(env_spec.action_names).astype(np.int64)
        self._sticks = blobs.stick_directions(env_spec.action_names).astype(np.int64)

    @property
    def encoding_version(self) -> int:
        return self._blobs.encoding_version

    def prepare(self, experience: Footage) -> None:
        self._blobs.prepare(experience)

    def encode(self, frames: Array, previous: Array | None) -> Array:
        return self._blobs.encode(frames, previous)

    def initial_state(self, batch_size: int) -> Tensor:
        return tf.zeros((batch_size, *BLOB_TABLE_SHAPE), tf.uint8)

    def observe(self, state: Tensor, encoding: Tensor, action: Tensor, is_first: Tensor) -> Tensor:
        return _after(action, encoding)

    def features(self, state: Tensor) -> Tensor:
        return state

    def imagine(self, state: Tensor, action: Tensor, seed: Tensor) -> Imagined:
        tables = tf.cast(state, tf.int64)
        facts, velocity, outcome = self._predicted(tables, action)
        later = _after(action, tf.cast(motion.moved(tables, facts, velocity), tf.uint8))
        return Imagined(later, outcome.dreamed_reward(self.config.heads), outcome.continuation())

    def render(self, state: Tensor) -> Array:
        return np.stack([boxes(table, self._frame_shape) for table in np.asarray(state)])

    def loss(self, windows: Windows, step: Tensor, seed: Tensor) -> dict[str, Tensor]:
        tables = tf.cast(_after(windows.action[:, 0], windows.encoding[:, 0]), tf.int64)
        facts, velocity, outcome = self._predicted(tables, windows.action[:, 1])
        target, found = motion.next_velocities(tables, tf.cast(windows.encoding[:, 1], tf.int64))
        counts = tf.cast(found & facts.may_move, tf.float32)[..., None]
        steady = tf.cast(tf.stack([facts.vx, facts.vy], -1), tf.float32)

        def pixels_off(guess: Tensor) -> Tensor:
            total = tf.reduce_sum(counts * tf.abs(guess - target)) / 2
            return total / tf.maximum(tf.reduce_sum(counts), 1.0)

        errors = tf.reduce_sum(counts * huber((velocity - target) / _HUBER_DELTA), (1, 2))
        signals = (windows.reward[:, 1], windows.continuation[:, 1], self.config.heads)
        terms = {"motion": errors, **outcome.losses(*signals)}
        logged = {"pixels_off/model": pixels_off(velocity), "pixels_off/steady": pixels_off(steady)}
        return {name: tf.reduce_mean(term) for name, term in terms.items()} | logged

    def get_arrays(self) -> Arrays:
        return nest(network=super().get_arrays(), blobs=self._blobs.get_arrays())

    def set_arrays(self, arrays: Arrays) -> None:
        super().set_arrays(group(arrays, "network"))
        self._blobs.set_arrays(group(arrays, "blobs"))

    def _predicted(self, tables: Tensor, action: Tensor) -> tuple[Facts, Tensor, Outcome]:
        facts, last_action = motion.facts_of(tables), tables[:, -1, ACTION]
        move, last_move = (tf.gather(self._moves, each)[:, None] for each in (action, last_action))
        ahead = motion.colour_ahead(tables, tf.gather(self._sticks, action))
        velocity = self.network.velocity(motion.motion_tiles(facts, move, last_move, ahead))
        action = tf.cast(action[:, None], tf.int64)
        outcome = self.network.outcome(motion.outcome_tiles(facts, action), facts.present)
        return facts, velocity, outcome


def boxes(table: Array, shape: tuple[int, ...]) -> Array:
    """A frame of `shape` in which each blob fills its box, the smaller over the larger."""
    hidden = int(table[FACTS_ROW, blobs.PLAYER] == blobs.PLAYER_HIDDEN)
    rows = table[hidden : table[FACTS_ROW, blobs.BLOB_COUNT]].astype(int)
    corners, sizes = rows[:, blobs.LEFT : blobs.WIDTH], rows[:, blobs.WIDTH : blobs.LOG_AREA]
    scale = np.divide(shape[1::-1], (blobs.SCREEN_WIDTH, blobs.SCREEN_HEIGHT))
    starts, stops = (np.rint(scale * edge).astype(int) for edge in (corners, corners + sizes))
    frame = np.zeros(shape, np.uint8)
    for blob in np.argsort(-sizes.prod(1), kind="stable"):
        (left, top), (right, bottom) = starts[blob], stops[blob]
        frame[top:bottom, left:right] = rows[blob, blobs.COLOUR]
    return frame


def _after(action: Tensor, tables: Tensor) -> Tensor:
    """Byte `tables` [B, ...] with the `action` [B] that led to them."""
    place = _ACTION_PLACE[-tables.shape[1] :]
    return tf.where(place, tf.cast(action, tf.uint8)[:, None, None], tables)


def _summed(table: Tensor, tiles: list[Tensor]) -> Tensor:
    return tf.reduce_sum(tf.cast(tf.gather(table, tf.stack(tiles)), tf.float32), 0)
