"""A bottleneck's size, from its settings alone."""

from rlwm.world_model.latents.config import CONTINUOUS_KINDS, VQ_KINDS, LatentConfig
from rlwm.world_model.sizes import Size, linear, total


def inference_size(config: LatentConfig, evidence_width: int) -> Size:
    """What only training runs. Codebooks follow no gradient, so they count as no parameters."""
    layer = linear(evidence_width, config.width * (2 if config.kind == "vae" else 1))
    if config.kind not in VQ_KINDS:
        return layer
    search = 2.0 * config.stages * config.width * 2**config.symbol_bits
    return total([layer, Size(0, search)])


def prior_size(config: LatentConfig, condition_width: int) -> Size:
    units = config.prior.units
    if config.kind == "vae" and not config.vae.fitted_prior:
        return Size(0)
    if config.kind in CONTINUOUS_KINDS:
        outputs = config.prior.components * (1 + 2 * config.size)
        return total([linear(condition_width, units), linear(units, outputs)])
    length, classes = config.symbol_count, 2**config.symbol_bits
    return total(
        [
            *[linear(condition_width, units)] * 3,
            linear(classes, units, length - 1),
            linear(2 * units, 4 * units, length),
            linear(units, classes, length),
        ]
    )
