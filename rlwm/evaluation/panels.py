"""Lays frames out as captioned pictures, for videos and the play window."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rlwm.core.types import Array
from rlwm.evaluation.diagnostics.images import VISIBLE, distance

_SIZE = 420  # Frames are enlarged by a whole factor, to about this many pixels on the longer side.
_CAPTION_HEIGHT, _MARGIN = 28, 6
_PAPER, _INK, _FAINT_INK = (32, 32, 36), (235, 235, 235), (160, 160, 168)


class Panel(NamedTuple):
    frame: Array  # [H, W, C] uint8
    title: str
    detail: str = ""


def comparison(
    real: Array, dream: Array, real_return: float, dreamed_return: float, step: int
) -> Array:
    """real | dream | difference, `step` steps after the dream last saw the game."""
    return picture(
        [
            Panel(real, "real", f"reward {real_return:z.1f}"),
            Panel(dream, "dream", f"reward {dreamed_return:z.1f}"),
            Panel(difference(real, dream), "difference", f"step {step}"),
        ]
    )


def difference(real: Array, dream: Array) -> Array:
    """[H, W, 1]: black where the frames agree, and brightened so that a faint object shows."""
    gap = distance(real, dream).astype(np.int32)
    return np.where(gap > VISIBLE, np.minimum(255, 48 + 2 * gap), 0).astype(np.uint8)[..., None]


def picture(panels: Sequence[Panel]) -> Array:
    """Panels of one size side by side, as RGB. Both sides are even, as video codecs require."""
    zoom = max(1, _SIZE // max(panels[0].frame.shape[:2]))
    height, width = (zoom * side for side in panels[0].frame.shape[:2])
    size = (_MARGIN + len(panels) * (width + _MARGIN), _CAPTION_HEIGHT + height + _MARGIN)
    canvas = Image.new("RGB", (size[0] + size[0] % 2, size[1] + size[1] % 2), _PAPER)
    pen = ImageDraw.Draw(canvas)
    for index, (frame, title, detail) in enumerate(panels):
        left = _MARGIN + index * (width + _MARGIN)
        enlarged = Image.fromarray(as_rgb(frame)).resize((width, height), Image.Resampling.NEAREST)
        canvas.paste(enlarged, (left, _CAPTION_HEIGHT))
        pen.text((left, _MARGIN), title, _INK, _font())
        after_title = left + pen.textlength(title, _font()) + 2 * _MARGIN
        pen.text((after_title, _MARGIN), detail, _FAINT_INK, _font())
    return np.asarray(canvas)


def as_rgb(frame: Array) -> Array:
    """[H, W, 3] from [H, W, C]. Channels that are not colours, as in MinAtar, each get a hue."""
    channels = frame.shape[-1]
    if channels in (1, 3):
        return np.ascontiguousarray(np.broadcast_to(frame, (*frame.shape[:2], 3)))
    turns = np.arange(channels)[:, None] / channels - np.arange(3) / 3
    hues = 0.5 + 0.5 * np.cos(2 * np.pi * turns)
    return (frame @ hues).clip(0, 255).astype(np.uint8)


@functools.cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(15)
