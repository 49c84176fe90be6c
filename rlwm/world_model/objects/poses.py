"""Knows the avatar by its poses, among other sprites of its colour.

Without this, an enemy that has walked through the avatar may leave with its slot.
"""

import numba
import numpy as np

from rlwm.core.types import Array
from rlwm.perception.components import AREA, KIND, X0, X1, Y0, Y1

POSES = 4093  # a prime
_DOUBT = 3.0  # sightings that are counted on each side beforehand
_SUREST = 2.0  # Two such signs outweigh the cost of a jump, and one does not.


@numba.njit(cache=True)
def pose(blob: Array) -> int:
    """A number below POSES. Sprites repeat to the pixel, so a box and an area tell them apart."""
    return (((blob[X1] - blob[X0]) * 256 + blob[Y1] - blob[Y0]) * 127 + blob[AREA]) % POSES


def pose_odds(seen: Array, avatar_box: Array, avatar_kind: int) -> Array:
    """The log odds [POSES] that a blob of the avatar's kind is the avatar, by majority.

    `seen` holds N blobs. `avatar_box` [N, 4] has the edges that tracking gave the avatar then.
    """
    own_kind = seen[:, KIND] == avatar_kind
    is_avatar = (seen[:, [X0, Y0, X1, Y1]] == avatar_box).all(1)[own_kind]
    poses = np.array([pose(blob) for blob in seen[own_kind].astype(np.int32)], np.int64)
    own, other = (np.bincount(poses[which], minlength=POSES) for which in (is_avatar, ~is_avatar))
    return np.log((own + _DOUBT) / (other + _DOUBT)).clip(-_SUREST, _SUREST).astype(np.float32)
