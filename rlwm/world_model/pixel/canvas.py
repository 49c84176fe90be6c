"""Frames as one list of patches, in the form that the painter works on."""

import math

import tensorflow as tf

from rlwm.core.types import Tensor
from rlwm.world_model.pixel.patches import from_patches, to_patches
from rlwm.world_model.pixel.scenery import Scenery


class Canvas:
    """A frame has P patches of S values, each of V bytes."""

    def __init__(self, scenery: Scenery, shape: tuple[int, ...], side: int) -> None:
        self.scenery, self.shape, self.side = scenery, shape, side
        self.grid = (-(-shape[0] // side), -(-shape[1] // side))
        self.patch_count = math.prod(self.grid)
        self.values_in_patch = side * side * shape[2] // scenery.value_width
        self.values_in_frame = math.prod(shape) // scenery.value_width

    def cut(self, frames: Tensor) -> Tensor:
        """[B, H, W, C] to [B * P, S, V]."""
        shape = (-1, self.values_in_patch, self.scenery.value_width)
        return tf.reshape(to_patches(frames[:, None], self.side), shape)

    def join(self, patches: Tensor) -> Tensor:
        """The inverse of `cut`."""
        return from_patches(patches, self.side, self.shape)

    def background(self, places: Tensor) -> Tensor | None:
        """Behind these of a batch's patches, [N, S, V] uint8, if the scenery has one."""
        if self.scenery.background is None:
            return None
        patches = self.cut(tf.cast(self.scenery.background, tf.uint8)[None])
        return tf.gather(patches, places % self.patch_count)
