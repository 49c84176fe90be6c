"""All randomness derives from the run's seed and the place where it is used.

No generator lives across turns, so a checkpoint needs no random state beyond its position.
"""

import zlib

import numpy as np

from rlwm.core.types import Array

_INT32_MAX = 2**31 - 1


def generator(*place: int | str) -> np.random.Generator:
    """The stream for a place such as `(seed, iteration, "collect", env_index)`."""
    words = [zlib.crc32(part.encode()) if isinstance(part, str) else part for part in place]
    # SeedSequence ignores trailing zeros; the length tells (1,) from (1, 0).
    return np.random.default_rng([len(words), *words])


def integer_seed(*place: int | str) -> int:
    """A seed that emulators accept."""
    return int(generator(*place).integers(_INT32_MAX))


def tensor_seed(*place: int | str) -> Array:
    """A seed for TensorFlow's stateless random functions, [2] int32."""
    return generator(*place).integers(_INT32_MAX, size=2, dtype=np.int32)
