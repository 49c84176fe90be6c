"""The pixel model's size, from its settings alone. A multiply-add is 2 FLOP."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from rlwm.core.types import Cost, EnvSpec

if TYPE_CHECKING:
    from rlwm.world_model.pixel.config import PixelConfig

POSTERIOR_KERNEL, POSTERIOR_STRIDE, POOLING_HEADS = 8, 4, 4

# Norms, activations, dropout and gradients keep about this many copies of a layer's output.
_COPIES_KEPT = 4


class _Size(NamedTuple):
    parameters: int
    flop: float = 0.0  # for one frame
    outputs: int = 0


def pixel_cost(config: "PixelConfig", env: EnvSpec) -> Cost:
    height, width, channels = env.observation_shape
    memory = _total(_memory(config, env))
    dreaming = _total([*_backbone(config, env), *_heads(config), *_prior(config, env)])
    logits = _linear(config.backbone.channels, channels * config.pixels.levels, height * width)
    posterior = _total(_posterior(config, env))

    window = config.context + config.targets
    passes, memory_updates = window - config.frames_read, window - 2
    one_pass = _total([dreaming, logits, posterior])
    forward_flop = passes * one_pass.flop + memory_updates * memory.flop
    floats_kept = passes * (
        _COPIES_KEPT * (dreaming.outputs + posterior.outputs + memory.outputs) + 2 * logits.outputs
    )
    return Cost(
        parameters=one_pass.parameters + memory.parameters,
        step_flop=dreaming.flop + logits.flop + memory.flop,
        learning_flop=3 * config.training.batch_size * forward_flop,
        working_bytes=4 * config.training.batch_size * floats_kept,
        encoding_bytes=height * width * channels,
        feature_shape=(height, width, config.context * channels),
    )


def _total(sizes: list[_Size]) -> _Size:
    return _Size(*(sum(column) for column in zip(_Size(0), *sizes, strict=True)))


def _linear(inputs: int, outputs: int, places: int = 1, *, bias: bool = True) -> _Size:
    """A dense layer or convolution that is applied at `places` positions."""
    return _Size((inputs + bias) * outputs, 2.0 * inputs * outputs * places, outputs * places)


def _norm(width: int) -> _Size:
    return _Size(2 * width)


def _conditioning(vector_width: int, width: int) -> _Size:
    return _total([_linear(vector_width, width)] * 2)


def _memory(config: "PixelConfig", env: EnvSpec) -> list[_Size]:
    height, width, channels = env.observation_shape
    size = config.memory_channels
    return [_linear(9 * (size + channels), 2 * size, height * width)]


def _backbone(config: "PixelConfig", env: EnvSpec) -> list[_Size]:
    height, width, channels = env.observation_shape
    backbone = config.backbone
    widths, hidden = backbone.widths(), backbone.channels
    places = [math.prod(grid) for grid in backbone.grids(height, width)]
    top = widths[-1]
    sizes = [
        _linear(env.action_count, hidden, bias=False),
        _linear(config.frames_read * channels + config.memory_channels, hidden, places[0]),
        _conditioning(hidden, top),
        *[_linear(9 * top, top, places[-1])] * backbone.middle_layers,
        *[_norm(top)] * (backbone.middle_layers - 1),
    ]
    for (fine, coarse), count in zip(pairwise(widths), places[1:], strict=True):
        down = _linear(16 * fine, coarse, count)
        up = _Size(16 * coarse * fine + fine, down.flop, 4 * count * fine)
        sizes += [down, _norm(coarse), _conditioning(hidden, coarse), up, _norm(fine)]
    return sizes


def _heads(config: "PixelConfig") -> list[_Size]:
    widths, units = config.backbone.widths(), config.heads.units
    return [
        _linear(widths[-1] + widths[0], units),
        _linear(units, 3, bias=False),
        _linear(units, 2),
        *[_linear(units, 1)] * (config.heads.episode_end_weight > 0),
    ]


def _prior(config: "PixelConfig", env: EnvSpec) -> list[_Size]:
    latent = config.latent
    if latent.kind == "none":
        return []
    top = config.backbone.widths()[-1]
    code = top * math.prod(config.backbone.grids(*env.observation_shape[:2])[-1])
    units, symbols = latent.prior.units, 2**latent.prior.symbol_bits
    length = latent.size // latent.prior.symbol_bits
    return [
        *[_linear(code, units)] * 3,
        _linear(symbols, units, length - 1),
        _linear(2 * units, 4 * units, length),
        _linear(units, symbols, length),
        _conditioning(latent.size, top),
    ]


def _posterior(config: "PixelConfig", env: EnvSpec) -> list[_Size]:
    latent = config.latent
    if latent.kind == "none":
        return []
    rows, columns, channels = env.observation_shape
    hidden = config.backbone.channels
    sizes = [
        _linear((config.frames_read + 1) * channels, hidden, rows * columns),
        _conditioning(hidden, hidden),
        _linear(2 * sum(latent.posterior_channels), latent.size),
    ]
    for inputs, outputs in pairwise((hidden, *latent.posterior_channels)):
        rows, columns = (math.ceil(side / POSTERIOR_STRIDE) for side in (rows, columns))
        sizes += [
            _linear(POSTERIOR_KERNEL**2 * inputs, outputs, rows * columns),
            _linear(outputs, POOLING_HEADS, rows * columns),
            _linear((POOLING_HEADS + 1) * outputs, 2 * outputs),
        ]
    return sizes
