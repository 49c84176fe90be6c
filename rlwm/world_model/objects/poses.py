"""Knows the avatar by its poses, among other sprites of its colour.

Without this, an enemy that has walked through the avatar may leave with its slot.
"""

import numba
import numpy as np

from rlwm.core.types import Array
from rlwm.world_model.objects.blobs import AREA, KIND, X0, X1, Y0, Y1

POSES = 4093  # a prime
_DOUBT = 3.0  # sightings that are counted on each side beforehand
_SUREST = 2.0  # Two such signs outweigh the cost of a jump, and one does not.
_OFTEN_ALONE = 0.1  # An enemy is alone too, in the moments when it hides the avatar.


@numba.njit(cache=True)
def pose(blob: Array) -> int:
    """A number below POSES. Sprites repeat to the pixel, so a box and an area tell them apart."""
    return (((blob[X1] - blob[X0]) * 256 + blob[Y1] - blob[Y0]) * 127 + blob[AREA]) % POSES


def pose_odds(seen: Array, frame: Array, avatar_box: Array, avatar_kind: int) -> Array:
    """The log odds [POSES] that a blob of the avatar's kind is the avatar.

    `seen` holds N blobs, each from the `frame` [N] of that number. `avatar_box` [N, 4] has the
    edges that tracking gave the avatar then. Tracking may follow the wrong sprite for long, so it
    is overruled where just one blob of a frame has a pose that is often seen alone.
    """
    own_kind = seen[:, KIND] == avatar_kind
    tracked = (seen[:, [X0, Y0, X1, Y1]] == avatar_box).all(1)[own_kind]
    poses = np.array([pose(blob) for blob in seen[own_kind].astype(np.int32)], np.int64)
    frame = frame[own_kind]
    alone = np.bincount(frame)[frame] == 1
    familiar = np.bincount(poses, alone)[poses] > _OFTEN_ALONE * np.bincount(poses)[poses]
    is_avatar = np.where(np.bincount(frame, familiar)[frame] == 1, familiar, tracked)
    own, other = (np.bincount(poses[which], minlength=POSES) for which in (is_avatar, ~is_avatar))
    return np.log((own + _DOUBT) / (other + _DOUBT)).clip(-_SUREST, _SUREST).astype(np.float32)
