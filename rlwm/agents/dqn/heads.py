"""The two things that a Q-network can predict of a return: its mean, or its distribution."""

from typing import NamedTuple

import tensorflow as tf

from rlwm.agents.config import DistributionConfig
from rlwm.agents.dqn.losses import huber, projected
from rlwm.core.types import Tensor


class Miss(NamedTuple):
    """How far B predictions are from their targets."""

    loss: Tensor  # [B]
    error: Tensor  # [B], which sets the priority


class Mean:
    size = 1

    def value(self, outputs: Tensor) -> Tensor:
        """[..., size] to [...]."""
        return outputs[..., 0]

    def target(self, later: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        return reward + discount * self.value(later)

    def miss(self, outputs: Tensor, target: Tensor) -> Miss:
        error = self.value(outputs) - target
        return Miss(huber(error), error)


class Distribution:
    """Outputs are logits over fixed returns, the atoms."""

    def __init__(self, config: DistributionConfig) -> None:
        self.size = config.atoms
        self._atoms = tf.linspace(-config.max_return, config.max_return, config.atoms)

    def value(self, outputs: Tensor) -> Tensor:
        return tf.reduce_sum(tf.nn.softmax(outputs) * self._atoms, -1)

    def target(self, later: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        return projected(tf.nn.softmax(later), reward, discount, self._atoms)

    def miss(self, outputs: Tensor, target: Tensor) -> Miss:
        cross_entropy = -tf.reduce_sum(target * tf.nn.log_softmax(outputs), -1)
        # Without the target's own entropy, a step that is predicted well has no error.
        divergence = cross_entropy + tf.reduce_sum(tf.math.xlogy(target, target), -1)
        return Miss(cross_entropy, divergence)
