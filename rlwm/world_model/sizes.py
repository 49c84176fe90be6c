"""The sizes of layers, worked out without TensorFlow. A multiply-add is 2 FLOP."""

from collections.abc import Iterable
from typing import NamedTuple

from rlwm.world_model.config import HeadsConfig


class Size(NamedTuple):
    parameters: int
    flop: float = 0.0  # for one frame
    outputs: int = 0


def total(sizes: Iterable[Size]) -> Size:
    return Size(*(sum(column) for column in zip(Size(0), *sizes, strict=True)))


def linear(inputs: int, outputs: int, places: int = 1, *, bias: bool = True) -> Size:
    """A dense layer or convolution that is applied at `places` positions."""
    return Size((inputs + bias) * outputs, 2.0 * inputs * outputs * places, outputs * places)


def norm(width: int) -> Size:
    return Size(2 * width)


def conditioning(vector_width: int, width: int) -> Size:
    return total([linear(vector_width, width)] * 2)


def outcome_head(inputs: int, config: HeadsConfig) -> Size:
    units, ends = config.units, config.episode_end_weight > 0
    outputs = [linear(units, 3, bias=False), linear(units, 2), *[linear(units, 1)] * ends]
    return total([linear(inputs, units), *outputs])
