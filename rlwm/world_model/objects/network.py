"""One network, shared by all objects, that predicts each one's next step."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from rlwm.core.types import EnvSpec, Tensor
from rlwm.world_model.objects import layout, views
from rlwm.world_model.objects.config import ObjectsConfig
from rlwm.world_model.objects.outcomes import Outcomes

_VALUES = layout.ATTRIBUTES - 1
_LEAST_SPREAD = 0.06
_STEP_PIXELS, _JUMP_PIXELS = 3.0, 20.0
_UNLIKELY = -4.0  # the logit that clearing a cell, or an ending, starts from


class Prediction(NamedTuple):
    outcomes: Outcomes  # for [B, S] objects
    clearing: Tensor  # [B, S, cells] logits that each cell around an object empties
    reward: Tensor  # [B, V] logits
    ending: Tensor  # [B] logit


class ObjectNetwork(keras.Layer):
    def __init__(self, config: ObjectsConfig, env_spec: EnvSpec) -> None:
        super().__init__()
        self.config, units = config, config.units
        self._screen = tf.constant(env_spec.observation_shape[1::-1], tf.float32)
        actions = layout.CONTEXT * layout.action_code_size(env_spec.action_count)
        self._overview = _dense(actions + config.slots * layout.SUMMARY, units)
        self._briefing = _dense(units, units)
        self._slot_bias = self.add_weight(
            (config.slots, units), keras.initializers.RandomNormal(0, 0.3)
        )
        self._identity = self.add_weight(
            (config.slots, layout.IDENTITY), keras.initializers.RandomNormal(0, 1)
        )
        self._first = _dense(layout.object_input_size(config.neighbours), units)
        self._blocks = [_dense(units, units) for _ in range(config.blocks)]
        self._object_head = _dense(units, layout.object_output_size(config.outcomes), gain=0.01)
        self._signal_layer = _dense(2 * units, units)
        self._signal_head = _dense(units, len(config.reward_values) + 1, gain=0.01)
        self.built = True

    def predict(self, history: Tensor, cells: Tensor, actions: Tensor, usual: Tensor) -> Prediction:
        """From `history` [B, CONTEXT, S, ATTRIBUTES], the `cells` around each object [B, S, n],
        the codes of the last `actions` [B, CONTEXT * n], and the slots' `usual` values [S, D]."""
        size, _, slots, _ = history.shape
        summary = views.summary(history, self._screen)
        everything = tf.concat([actions, tf.reshape(summary, [size, -1])], -1)
        # The rows of the slots that are not in use yet would only meet zeros.
        kernel = self._overview.kernel[: everything.shape[1]]
        overview = tf.nn.relu(tf.matmul(everything, kernel) + self._overview.bias)

        relations = self._relations(history[:, -1], summary)
        inputs = tf.concat([summary, views.detail(history), relations, cells], -1)
        hidden = tf.reshape(self._first(tf.reshape(inputs, [size * slots, -1])), [size, slots, -1])
        hidden = tf.nn.relu(hidden + self._slot_bias[:slots] + self._briefing(overview)[:, None])
        hidden = tf.reshape(hidden, [size * slots, -1])
        for block in self._blocks:
            hidden += tf.nn.relu(block(hidden))
        outputs = tf.reshape(self._object_head(hidden), [size, slots, -1])

        hidden = tf.reshape(hidden, [size, slots, -1])
        pooled = tf.concat([overview + hidden[:, 0], tf.reduce_sum(hidden, 1) * slots**-0.5], -1)
        signals = self._signal_head(tf.nn.relu(self._signal_layer(pooled)))
        reward_prior = _UNLIKELY * (np.array(self.config.reward_values, np.float32) != 0)
        return Prediction(
            self._outcomes(outputs[..., : -cells.shape[-1]], history, usual),
            outputs[..., -cells.shape[-1] :] + _UNLIKELY,
            signals[:, :-1] + reward_prior,
            signals[:, -1] + _UNLIKELY,
        )

    def _relations(self, objects: Tensor, summary: Tensor) -> Tensor:
        """How the avatar and the nearest others look from each object, [B, S, n]."""
        (size, slots, _), count = objects.shape, self.config.neighbours
        identity = tf.broadcast_to(self._identity[:slots], [size, slots, layout.IDENTITY])
        places = views.centre(objects)
        looks = tf.concat([places, summary[..., 2:], identity], -1)
        picks = tf.reshape(views.nearest(objects, count), [size, slots * count, slots])
        near = tf.reshape(tf.matmul(picks, looks), [size, slots, count, looks.shape[-1]])
        avatar = tf.broadcast_to(looks[:, None, :1], [size, slots, 1, looks.shape[-1]])
        others = tf.concat([avatar, near], 2)
        others_visible = others[..., 2:3]
        offsets = views.offset(others[..., :2] - places[:, :, None]) * others_visible
        return tf.reshape(tf.concat([offsets, others[..., 2:]], -1), [size, slots, -1])

    def _outcomes(self, outputs: Tensor, history: Tensor, usual: Tensor) -> Outcomes:
        """The outcomes start as staying, going on and so forth. The last is a jump."""
        count = self.config.outcomes
        logits, rest = outputs[..., : count + 1], outputs[..., count + 1 :]
        rest = tf.reshape(rest, [*outputs.shape[:2], count, -1])
        shift, spread, momentum = tf.split(rest, [_VALUES, _VALUES, 2], -1)
        is_jump = (np.arange(count) == count - 1)[:, None]
        momentum += (np.arange(count) % 2 * ~is_jump[:, 0]).astype(np.float32)[:, None]
        velocity = views.changes(history)[:, -1, :, None, :2]
        drift = tf.pad(momentum * tf.clip_by_value(velocity, -24, 24), [[0, 0]] * 3 + [[0, 4]])
        origin = tf.where(is_jump, usual[:, None], history[:, -1, :, None, layout.LEFT :])
        is_far = is_jump & (np.arange(_VALUES) < 2)
        pixels = np.where(is_far, _JUMP_PIXELS, _STEP_PIXELS).astype(np.float32)
        spread = _LEAST_SPREAD + pixels / 2 * tf.exp(tf.minimum(spread, 4.0))
        return Outcomes(logits, origin + drift + pixels * shift, spread)


def _dense(inputs: int, outputs: int, gain: float = 1.0) -> keras.Layer:
    layer = keras.layers.Dense(outputs, kernel_initializer=keras.initializers.VarianceScaling(gain))
    layer.build((None, inputs))
    return layer
