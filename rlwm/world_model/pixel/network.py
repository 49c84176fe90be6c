"""One prediction of the pixel model: frames, memory and an action to the next step."""

from typing import NamedTuple

import keras
import tensorflow as tf

from rlwm.core.types import EnvSpec, Tensor
from rlwm.world_model.actions import action_vectors
from rlwm.world_model.heads import Outcome, OutcomeHead
from rlwm.world_model.layers import Conv, GatedMemory, Module, dense
from rlwm.world_model.levels import from_level
from rlwm.world_model.noise import Noise
from rlwm.world_model.pixel.backbone import Backbone
from rlwm.world_model.pixel.config import PixelConfig
from rlwm.world_model.pixel.frames import standardize
from rlwm.world_model.pixel.latent import Latent, Posterior

_CERTAIN_ENOUGH = 0.02  # nats


class Inputs(NamedTuple):
    frames: Tensor  # [B, H, W, frames_read * C] uint8, oldest first
    memory: Tensor  # [B, H, W, memory_channels] of the frames before the newest
    action: Tensor  # [B] int32


class Prediction(NamedTuple):
    pixel_logits: Tensor  # [B, H, W, C, levels]
    outcome: Outcome

    def frame(self) -> Tensor:
        """The likeliest value of every pixel, [B, H, W, C] uint8."""
        index = tf.argmax(self.pixel_logits, -1, output_type=tf.int32)
        return from_level(index, self.pixel_logits.shape[-1])

    def doubt(self) -> Tensor:
        """How unlikely that frame is, [B]: nats beyond a small allowance, summed over values."""
        logits = tf.cast(self.pixel_logits, tf.float32)
        nats = tf.reduce_logsumexp(logits, -1) - tf.reduce_max(logits, -1)
        return tf.reduce_sum(tf.nn.relu(nats - _CERTAIN_ENOUGH), (1, 2, 3))


class PixelNetwork(Module):
    """Holds all the weights of the pixel model."""

    def __init__(self, config: PixelConfig, env: EnvSpec) -> None:
        super().__init__()
        self.config, self.env = config, env
        height, width, channels = env.observation_shape
        hidden, inputs = config.backbone.channels, config.frames_read * channels
        small = keras.initializers.RandomNormal(stddev=hidden**-0.5)
        self.actions = dense(env.action_count, hidden, use_bias=False, kernel_initializer=small)
        self.backbone = Backbone(config.backbone, (height, width), inputs + config.memory_channels)
        self.pixels = Conv(hidden, channels * config.pixels.levels, 1)
        self.head = OutcomeHead(
            self.backbone.code_shape[-1] + hidden,
            config.heads.units,
            episodes_end=config.heads.episode_end_weight > 0,
        )
        self.memory: GatedMemory | None = None
        if config.memory_channels:
            self.memory = GatedMemory(channels, config.memory_channels)
        self.latent: Latent | None = None
        if config.latent.kind != "none":
            seen = (height, width, inputs + channels)
            posterior = Posterior(seen, hidden, config.latent.posterior_channels)
            self.latent = Latent(config.latent, posterior, self.backbone.code_shape)

    def blank_memory(self, batch_size: Tensor) -> Tensor:
        shape = (batch_size, *self.env.observation_shape[:2], self.config.memory_channels)
        return tf.zeros(shape, self.compute_dtype)

    def remember(self, memory: Tensor, frame: Tensor) -> Tensor:
        """The memory after one more frame, [B, H, W, C] uint8."""
        if self.memory is None:
            return memory
        return self.memory.update(memory, self.cast(standardize(frame)))

    def dream(self, inputs: Inputs, noise: Noise) -> Prediction:
        """Predict with no dropout, and with a latent from the prior."""
        action = self._embed(inputs.action)
        code, skips = self.backbone.encode(self._image(inputs), action, None)
        if self.latent is not None:
            code = self.latent.add_sampled(code, noise)
        return self._read_out(code, self.backbone.decode(code, skips, action, None))

    def practice(
        self, inputs: Inputs, target: Tensor, step: Tensor, noise: Noise
    ) -> tuple[Prediction, dict[str, Tensor]]:
        """Predict with dropout, and with a latent that has seen `target`. Adds its losses, [B]."""
        action = self._embed(inputs.action)
        code, skips = self.backbone.encode(self._image(inputs), action, noise)
        losses: dict[str, Tensor] = {}
        if self.latent is not None:
            frames = standardize(tf.concat([inputs.frames, target], -1))
            code, losses = self.latent.add_inferred(code, frames, action, step, noise)
        return self._read_out(code, self.backbone.decode(code, skips, action, noise)), losses

    def _embed(self, action: Tensor) -> Tensor:
        return self.actions(action_vectors(action, self.env)) * self.config.backbone.channels**0.5

    def _image(self, inputs: Inputs) -> Tensor:
        frames = self.cast(standardize(inputs.frames))
        return frames if self.memory is None else tf.concat([frames, inputs.memory], -1)

    def _read_out(self, code: Tensor, image: Tensor) -> Prediction:
        shape = (-1, *self.env.observation_shape, self.config.pixels.levels)
        pool = tf.reduce_max if self.config.heads.pooling == "max" else tf.reduce_mean
        # In float32, as a sum over a whole frame can overflow float16.
        pooled = [pool(tf.cast(x, tf.float32), (1, 2)) for x in (code, image)]
        outcome = self.head.predict(tf.concat(pooled, -1))
        return Prediction(tf.reshape(self.pixels(image), shape), outcome)
