"""Turns a Gymnasium env's observations, other than images, into frames: float32, [length]."""

from typing import Any

import numpy as np
from gymnasium import spaces

from rlwm.core.errors import InputError, RunError
from rlwm.core.types import Array
from rlwm.envs.config import EnvConfig


class VectorConverter:
    """Choices become one-hot, and the parts of a Tuple or a Dict are joined."""

    def __init__(self, space: spaces.Space[Any], config: EnvConfig) -> None:
        try:
            self.shape = (spaces.flatdim(space),)
        except (ValueError, NotImplementedError) as error:
            raise InputError(
                f"env.id: {config.id} observes a {type(space).__name__} that is neither an image "
                "nor a fixed number of values. Register a version that is wrapped in "
                "gymnasium.wrappers.FilterObservation or TransformObservation."
            ) from error
        if config.height or config.width:
            raise InputError(
                f"{config.id} observes vectors, which cannot be resized. "
                "Set env.height=null env.width=null, or start from the cartpole experiment."
            )
        self._space, self._name = space, config.id

    def __call__(self, observation: Any) -> Array:
        frame = np.array(spaces.flatten(self._space, observation), np.float32)
        if not np.isfinite(frame).all():
            raise RunError(f"{self._name} gave the observation {frame}. It must be finite.")
        return frame
