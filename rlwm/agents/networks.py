"""Networks that map features to action logits and a value."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from rlwm.agents.config import NetworkConfig
from rlwm.core.errors import InputError
from rlwm.core.types import Tensor

_POLICY_GAIN = 0.01  # A new policy is close to uniform.


def actor_critic(config: NetworkConfig, features: tf.TensorSpec, actions: int) -> keras.Model:
    """Features [B, ...] to logits [B, A] and values [B, 1]."""
    inputs = keras.Input(tuple(features.shape), dtype=features.dtype.name)
    scaled = keras.layers.Rescaling(1 / 255 if features.dtype == tf.uint8 else 1.0)(inputs)
    if features.shape.rank == 1:
        policy, value = (_tower(scaled, config.tower_units, config.init_gain) for _ in range(2))
    elif features.shape.rank == 3:
        policy = value = _trunk(scaled, config)
    else:
        raise InputError(
            f"The world model's features have shape {tuple(features.shape)}, but the agent takes "
            "a vector or an image of shape (height, width, channels). Reshape them in `features`."
        )
    return keras.Model(inputs, [_dense(actions, _POLICY_GAIN)(policy), _dense(1, 1.0)(value)])


def _tower(x: Tensor, widths: Sequence[int], gain: float) -> Tensor:
    for width in widths:
        x = _dense(width, gain, "relu")(x)
    return x


def _trunk(x: Tensor, config: NetworkConfig) -> Tensor:
    for conv in config.convolutions:
        x = keras.layers.Conv2D(
            conv.filters,
            conv.kernel,
            conv.stride,
            padding="same",
            activation="relu",
            kernel_initializer=keras.initializers.Orthogonal(config.init_gain),
        )(x)
    return _tower(keras.layers.Flatten()(x), [config.trunk_units], config.init_gain)


def _dense(units: int, gain: float, activation: str | None = None) -> keras.Layer:
    return keras.layers.Dense(
        units, activation, kernel_initializer=keras.initializers.Orthogonal(gain)
    )
