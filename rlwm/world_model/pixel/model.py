"""The pixel model behind the world-model protocol."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from rlwm.core.protocols import Footage
from rlwm.core.tracing import traced_as_written
from rlwm.core.types import Array, Arrays, EnvSpec, Imagined, Tensor, Windows
from rlwm.core.variables import assign_arrays, to_arrays
from rlwm.world_model.frame_stack import FrameStack, push_frame
from rlwm.world_model.layers import configured_precision
from rlwm.world_model.levels import from_level, to_level
from rlwm.world_model.noise import Noise
from rlwm.world_model.pixel.config import PixelConfig
from rlwm.world_model.pixel.encoder import PixelEncoder
from rlwm.world_model.pixel.network import Inputs, PixelNetwork, Prediction
from rlwm.world_model.pixel.unroll import window_losses


class PixelState(NamedTuple):
    frames: Tensor  # [B, H, W, context * C] uint8, oldest first
    memory: Tensor  # [B, H, W, memory_channels] of the frames before the newest, if `dreaming`
    dreaming: Tensor  # [B] bool, whether the newest frame was imagined


def intrinsic_reward(prediction: Prediction, scale: float) -> Tensor:
    """SimPLe's bonus for going where the model is unsure, [B]."""
    return tf.minimum(scale * prediction.doubt() / 10, 1.0)


class PixelModel:
    """Predicts the next frame, reward and episode end. The agent sees the last few frames."""

    encoding_version = 0

    def __init__(self, config: PixelConfig, env_spec: EnvSpec) -> None:
        self.config, self.context, self.targets = config, config.context, config.targets
        with configured_precision():
            self.network = PixelNetwork(config, env_spec)
        self._stack = FrameStack(config.context, env_spec)
        self.feature_spec, self.stacked_frames = self._stack.feature_spec, config.context
        self._channels = env_spec.observation_shape[-1]
        levels = config.pixels.levels
        self._rounded = from_level(to_level(np.arange(256), levels), levels).numpy()

    @property
    def trainable_variables(self) -> Sequence[Any]:
        return self.network.trainable_variables

    def encoder(self) -> PixelEncoder:
        """A layer from features to a vector, made of this model's own weights."""
        return PixelEncoder(self.network)

    def prepare(self, footage: Footage) -> None:
        """Everything here is learned by gradient, so there is nothing to prepare."""

    def encode(self, frames: Array, previous: Array | None) -> Array:
        """Round to the values that can be dreamed, so that real frames look no different."""
        return frames if self.config.pixels.levels == 256 else self._rounded[frames]

    def initial_state(self, batch_size: int) -> PixelState:
        return self._awake(self._stack.initial_state(batch_size))

    @traced_as_written
    def observe(
        self, state: PixelState, encoding: Tensor, action: Tensor, is_first: Tensor
    ) -> PixelState:
        return self._awake(push_frame(state.frames, encoding, is_first))

    def features(self, state: PixelState) -> Tensor:
        return state.frames

    @traced_as_written
    def imagine(self, state: PixelState, action: Tensor, seed: Tensor) -> Imagined:
        memory = self._memory(state)
        read = state.frames[..., -self.config.frames_read * self._channels :]
        prediction = self.network.dream(Inputs(read, memory, action), Noise(seed))
        after = PixelState(
            push_frame(state.frames, prediction.frame(), tf.zeros_like(state.dreaming)),
            self.network.remember(memory, state.frames[..., -self._channels :]),
            tf.ones_like(state.dreaming),
        )
        outcome = prediction.outcome
        reward = outcome.dreamed_reward(self.config.heads)
        scale = self.config.intrinsic_reward
        bonus = intrinsic_reward(prediction, scale) if scale else None
        return Imagined(after, reward, outcome.continuation(), bonus)

    def render(self, state: PixelState) -> Array:
        return np.asarray(state.frames)[..., -self._channels :]

    @traced_as_written
    def loss(self, windows: Windows, step: Tensor, seed: Tensor) -> dict[str, Tensor]:
        windows = Windows(*map(tf.convert_to_tensor, windows))
        return window_losses(self.network, windows, step, Noise(seed))

    def get_arrays(self) -> Arrays:
        return to_arrays(self.network.weights)

    def set_arrays(self, arrays: Arrays) -> None:
        assign_arrays(self.network.weights, arrays)

    def _awake(self, frames: Tensor) -> PixelState:
        """Acting needs no memory, so it is left blank until a dream starts."""
        size = tf.shape(frames)[0] if frames.shape[0] is None else frames.shape[0]
        return PixelState(frames, self.network.blank_memory(size), tf.zeros([size], tf.bool))

    def _memory(self, state: PixelState) -> Tensor:
        """A dream's first step builds the memory from the context, as a training window does."""
        if not self.config.memory_channels:
            return state.memory

        def from_context() -> Tensor:
            memory = tf.zeros_like(state.memory)
            for frame in tf.split(state.frames, self.context, -1)[:-1]:
                memory = self.network.remember(memory, frame)
            return tf.where(state.dreaming[:, None, None, None], state.memory, memory)

        return tf.cond(tf.reduce_all(state.dreaming), lambda: state.memory, from_context)
