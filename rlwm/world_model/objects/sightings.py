"""Tables of the blobs in a sample of frames."""

import numpy as np

from rlwm.core.types import Array
from rlwm.perception.components import AREA, find_blobs
from rlwm.world_model.objects.scene import Lookup
from rlwm.world_model.objects.tracking import read_only, sprite_kinds

FRAME = AREA + 1  # A sighting is a blob's columns up to AREA, then the number of its frame.
RARE = 0.05


def sightings(lookup: Lookup, frames: list[Array]) -> Array:
    """Every blob in `frames`, in their order, [N, FRAME + 1]."""
    labelled = (sprite_kinds(read_only(frame), lookup.plane, lookup.kinds) for frame in frames)
    found = [find_blobs(labels, lookup.gaps, lookup.side_gaps)[1] for labels in labelled]
    number = np.repeat(range(len(found)), [len(blobs) for blobs in found])
    return np.column_stack([np.concatenate(found)[:, :FRAME], number])


def copies(seen: Array) -> int:
    """How many of these sightings are on screen at once, rare crowds aside."""
    counts = np.unique(seen[:, FRAME], return_counts=True)[1]
    return int(np.quantile(counts, 1 - RARE, method="lower")) if len(counts) else 0
