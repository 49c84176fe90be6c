"""The bottleneck behind each value of `latent.kind`."""

from collections.abc import Callable

from rlwm.world_model.latents.bits import SemanticHashing, TanhBits
from rlwm.world_model.latents.bottleneck import Bottleneck
from rlwm.world_model.latents.config import LatentConfig
from rlwm.world_model.latents.continuous import DenseCode, Vae
from rlwm.world_model.latents.gumbel import GumbelSoftmax
from rlwm.world_model.latents.quantized import GumbelQuantized, VectorQuantized

BOTTLENECKS: dict[str, Callable[[LatentConfig, int, int], Bottleneck]] = {
    "tanh_bits": TanhBits,
    "semantic_hashing": SemanticHashing,
    "dense": DenseCode,
    "vae": Vae,
    "gumbel_softmax": GumbelSoftmax,
    "vq": VectorQuantized,
    "decomposed_vq": VectorQuantized,
    "gumbel_vq": GumbelQuantized,
}
