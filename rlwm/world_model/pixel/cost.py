"""The pixel model's size, from its settings alone."""

import math
from itertools import pairwise
from typing import TYPE_CHECKING

from rlwm.core.types import Cost, EnvSpec
from rlwm.world_model.latents.cost import inference_size, prior_size
from rlwm.world_model.sizes import Size, conditioning, linear, norm, outcome_head, total

if TYPE_CHECKING:
    from rlwm.world_model.pixel.config import PixelConfig

POSTERIOR_KERNEL, POSTERIOR_STRIDE, POOLING_HEADS = 8, 4, 4
MARK_RADIUS = 2  # Within it there is one mark, and that mark's sprite is drawn.

# Norms, activations, dropout and gradients keep about this many copies of a layer's output.
_COPIES_KEPT = 4
# If patches are skipped, how many are painted depends on the game. This is a guess.
_PAINTED_SHARE = 0.1
_MARKS = 16  # in a frame, likewise


def pixel_cost(config: "PixelConfig", env: EnvSpec) -> Cost:
    height, width, channels = env.observation_shape
    memory = total(_memory(config, env))
    heads = outcome_head(config.summary_width, config.heads)
    dreaming = total([*_backbone(config, env), heads, *_prior(config, env)])
    painter = total(_painter(config, env))
    posterior = total(_posterior(config, env))

    window = config.context + config.targets
    passes, memory_updates = window - config.frames_read, window - 2
    one_pass = total([dreaming, painter, posterior])
    forward_flop = passes * one_pass.flop + memory_updates * memory.flop
    floats_kept = passes * (
        _COPIES_KEPT * (dreaming.outputs + posterior.outputs + memory.outputs) + 2 * painter.outputs
    )
    return Cost(
        parameters=one_pass.parameters + memory.parameters,
        step_flop=dreaming.flop + painter.flop + memory.flop,
        learning_flop=3 * config.training.batch_size * forward_flop,
        working_bytes=4 * config.training.batch_size * floats_kept,
        encoding_bytes=height * width * channels,
        feature_shape=config.feature_shape(env),
    )


def _memory(config: "PixelConfig", env: EnvSpec) -> list[Size]:
    height, width, channels = env.observation_shape
    size = config.memory_channels
    return [linear(9 * (size + channels), 2 * size, height * width)]


def _backbone(config: "PixelConfig", env: EnvSpec) -> list[Size]:
    height, width, _ = env.observation_shape
    backbone = config.backbone
    widths, hidden = backbone.widths(), backbone.channels
    places = [math.prod(grid) for grid in backbone.grids(height, width)]
    top = widths[-1]
    sizes = [
        linear(config.input_actions * env.action_count, hidden, bias=False),
        linear(config.view_width(env), hidden, places[0]),
        conditioning(hidden, top),
        *[linear(9 * top, top, places[-1])] * backbone.middle_layers,
        *[norm(top)] * (backbone.middle_layers - 1),
    ]
    for (fine, coarse), count in zip(pairwise(widths), places[1:], strict=True):
        down = linear(16 * fine, coarse, count)
        up = Size(16 * coarse * fine + fine, down.flop, 4 * count * fine)
        sizes += [down, norm(coarse), conditioning(hidden, coarse), up, norm(fine)]
    return sizes


def _painter(config: "PixelConfig", env: EnvSpec) -> list[Size]:
    rows, columns = config.backbone.grids(*env.observation_shape[:2])[0]
    painter, pixels, width = config.painter, config.pixels, config.backbone.channels
    painted, sizes = rows * columns, []
    if painter.skip_below:
        sizes.append(linear(width, 1, painted))
        painted = math.ceil(_PAINTED_SHARE * painted)
    if painter.layers:
        units, seen = painter.units, len(painter.offsets()) * config.view_width(env)
        sizes += [
            linear(seen + width, units, painted),
            linear(config.input_actions * env.action_count, units, bias=False),
            Size((rows + columns) * units),
            *[linear(units, units, painted), linear(units, units, bias=False)]
            * (painter.layers - 1),
        ]
        width = units
    values = config.backbone.patch**2 * (1 if pixels.palette else env.observation_shape[-1])
    logits = values * (pixels.classes + pixels.change_gate)
    if config.follower.units:
        births = linear(width, config.backbone.patch**2, painted)
        sizes += [births, *_follower(config, env, logits // config.backbone.patch**2)]
    return [*sizes, linear(width, logits, painted)]


def _follower(config: "PixelConfig", env: EnvSpec, pixel_logits: int) -> list[Size]:
    height, width, channels = env.observation_shape
    units, jumps = config.follower.units, config.follower.jump_count
    return [
        linear(config.follower.pixels_seen * config.frames_read * channels, units, _MARKS),
        linear(config.input_actions * env.action_count, units, bias=False),
        Size((height + width + jumps + 1) * units),
        *[linear(units, units, _MARKS)] * 3,
        linear(units, jumps + 1, _MARKS),
        linear(units, (2 * MARK_RADIUS + 1) ** 2 * pixel_logits, _MARKS),
    ]


def _prior(config: "PixelConfig", env: EnvSpec) -> list[Size]:
    if config.latent.kind == "none":
        return []
    top = config.backbone.widths()[-1]
    code = top * math.prod(config.backbone.grids(*env.observation_shape[:2])[-1])
    return [prior_size(config.latent, code), conditioning(config.latent.width, top)]


def _posterior(config: "PixelConfig", env: EnvSpec) -> list[Size]:
    latent = config.latent
    if latent.kind == "none":
        return []
    rows, columns = config.backbone.grids(*env.observation_shape[:2])[0]
    hidden, depth = config.backbone.channels, (config.frames_read + 1) * env.observation_shape[-1]
    sizes = [
        linear(config.backbone.patch**2 * depth, hidden, rows * columns),
        conditioning(hidden, hidden),
        inference_size(latent, 2 * sum(latent.posterior_channels)),
    ]
    for inputs, outputs in pairwise((hidden, *latent.posterior_channels)):
        rows, columns = (math.ceil(side / POSTERIOR_STRIDE) for side in (rows, columns))
        sizes += [
            linear(POSTERIOR_KERNEL**2 * inputs, outputs, rows * columns),
            linear(outputs, POOLING_HEADS, rows * columns),
            linear((POOLING_HEADS + 1) * outputs, 2 * outputs),
        ]
    return sizes
