"""Latent codes: inferred from the future in training, and drawn from a prior in a dream."""

from typing import NamedTuple, Protocol

import tensorflow as tf

from rlwm.core.types import Tensor
from rlwm.world_model.layers import Module, dense
from rlwm.world_model.noise import Noise
from rlwm.world_model.priors import SymbolPrior
from rlwm.world_model.ramps import linear_ramp


class Inferred(NamedTuple):
    code: Tensor  # [B, width] float32
    losses: dict[str, Tensor]  # each [B] float32


class Bottleneck(Protocol):
    """`evidence` [B, E] has seen the next frame. `condition` [B, D] has seen only the past."""

    width: int

    def infer(self, evidence: Tensor, condition: Tensor, step: Tensor, noise: Noise) -> Inferred:
        """The code to train with, after `step` updates."""

    def sample(self, condition: Tensor, noise: Noise) -> Tensor:
        """A code to dream with, [B, width] float32."""


def pack_bits(bits: Tensor, symbol_bits: int) -> Tensor:
    """Signs [B, N] to int32 symbols [B, N / symbol_bits], least significant bit first."""
    groups = tf.reshape(bits > 0, [-1, bits.shape[1] // symbol_bits, symbol_bits])
    return tf.reduce_sum(tf.cast(groups, tf.int32) * [2**i for i in range(symbol_bits)], -1)


def unpack_bits(symbols: Tensor, symbol_bits: int) -> Tensor:
    """The inverse of `pack_bits`: -1 or 1, in float32."""
    groups = symbols[..., None] // [2**i for i in range(symbol_bits)] % 2
    return tf.reshape(2 * tf.cast(groups, tf.float32) - 1, [-1, symbols.shape[1] * symbol_bits])


def straight_through_sign(x: Tensor) -> Tensor:
    """-1 or 1, with the gradient of `x` itself."""
    return x + tf.stop_gradient(tf.where(x > 0, 1.0, -1.0) - x)


class TanhBits(Module):
    """SimPLe's latent: bits that are soft early in training and hard later, with no KL term."""

    def __init__(
        self,
        evidence_width: int,
        prior: SymbolPrior,
        *,
        deviation: float,
        flip_chance: float,
        prior_share: float,
        ramp_steps: int,
    ) -> None:
        super().__init__()
        self.symbol_bits = prior.classes.bit_length() - 1
        self.width = prior.length * self.symbol_bits
        self.deviation, self.flip_chance = deviation, flip_chance
        self.prior_share, self.ramp_steps = prior_share, ramp_steps
        self.logits = dense(evidence_width, self.width)
        self.prior = prior

    def infer(self, evidence: Tensor, condition: Tensor, step: Tensor, noise: Noise) -> Inferred:
        logits = tf.cast(self.logits(evidence), tf.float32)
        shape, ramp = tf.shape(logits), linear_ramp(step, self.ramp_steps)
        soft = tf.tanh(logits + noise.truncated_normal(self.deviation, shape))
        hard = straight_through_sign(soft)
        hard = tf.where(noise.chance(self.flip_chance, shape), -hard, hard)
        code = tf.where(noise.chance(ramp, shape), hard, soft)
        # The decoder meets the prior's bits in training, as they are all that it gets in a dream.
        dreamed = tf.stop_gradient(self.sample(condition, noise))
        code = tf.where(noise.chance(self.prior_share * ramp, shape), dreamed, code)
        prior_loss = self.prior.loss(condition, pack_bits(logits, self.symbol_bits), noise)
        return Inferred(code, {"prior": prior_loss})

    def sample(self, condition: Tensor, noise: Noise) -> Tensor:
        return unpack_bits(self.prior.sample(condition, noise), self.symbol_bits)
