"""Keras optimizers built from settings."""

from collections.abc import Sequence
from typing import Any

import keras

from rlwm.core.config import OptimizerConfig


def build_optimizer(config: OptimizerConfig, variables: Sequence[Any]) -> keras.Optimizer:
    """An optimizer whose slots already exist, so that they can be restored."""
    shared = {
        "learning_rate": config.learning_rate,
        "weight_decay": config.weight_decay or None,
        "global_clipnorm": config.max_gradient_norm,
    }
    if config.name == "adafactor":
        optimizer = keras.optimizers.Adafactor(**shared)
    else:
        optimizer = keras.optimizers.Adam(
            beta_1=config.beta_1, beta_2=config.beta_2, epsilon=config.epsilon, **shared
        )
    optimizer.build(variables)
    return optimizer
