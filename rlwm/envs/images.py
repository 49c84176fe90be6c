"""Turns a Gymnasium env's images into frames: uint8, [height, width, channels]."""

from typing import Any, TypeGuard

import cv2
import gymnasium
import numpy as np

from rlwm.core.errors import InputError
from rlwm.core.types import Array
from rlwm.envs.config import EnvConfig

_MOST_COLOR_CHANNELS = 4


def is_image(space: gymnasium.Space[Any]) -> TypeGuard[gymnasium.spaces.Box]:
    return isinstance(space, gymnasium.spaces.Box) and len(space.shape) in (2, 3)


class ImageConverter:
    def __init__(self, space: gymnasium.spaces.Box, config: EnvConfig) -> None:
        if not space.is_bounded():
            raise InputError(
                f"env.id: the images of {config.id} have no finite bounds, so they cannot be "
                "scaled to 0-255. Give its observation space a low and a high or, if they are "
                "not images, wrap it in gymnasium.wrappers.FlattenObservation."
            )
        self._low, self._high = float(space.low.min()), float(space.high.max())
        self._scaled = space.dtype != np.uint8 or self._high == 1
        self._channels_first = len(space.shape) == 3 and (
            space.shape[0] <= _MOST_COLOR_CHANNELS < space.shape[2]
        )
        self._config = config
        self.shape = self(space.low).shape

    def __call__(self, image: Array) -> Array:
        image = np.moveaxis(image, 0, -1) if self._channels_first else np.atleast_3d(image)
        if self._scaled:
            share = (image.astype(np.float32) - self._low) / ((self._high - self._low) or 1)
            image = np.rint(255 * share.clip(0, 1))
        frame: Array = np.array(image, np.uint8, order="C")  # A copy: envs may reuse their buffer.
        if self._config.color == "gray" and frame.shape[2] == 3:
            frame = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)[..., None]
        height, width = self._config.height or frame.shape[0], self._config.width or frame.shape[1]
        if (height, width) == frame.shape[:2]:
            return frame
        planes = [
            cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
            for plane in np.moveaxis(frame, -1, 0)
        ]
        return np.stack(planes, -1)
