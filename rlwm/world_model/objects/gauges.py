"""Finds bars that fill and drain, such as energy or oxygen. They are followed like objects."""

import numpy as np
from scipy import ndimage

from rlwm.core.types import Array
from rlwm.world_model.objects.census import Census

_THICKNESS = range(2, 13)  # pixels
_LEAST_LENGTH = 12  # pixels
_LEAST_SWING = 0.3  # between the shares of frames in which its two ends are lit
_LEAST_MARKS = 5  # different lengths that it has been seen at
_FLAW = 0.02  # of the frames


def find_gauges(census: Census, known_homes: Array) -> list[tuple[int, Array]]:
    """The index of each bar's grey level, and its pixels [H, W]. One colour of a bar counts.

    One that holds any of `known_homes` [S, 3] stays a bar, even if it no longer drains.
    """
    found: list[tuple[int, Array]] = []
    taken = np.zeros(census.shown.shape[1:], bool)
    for level in reversed(range(len(census.levels))):  # The brighter is usually the filled part.
        share = census.shown[level] / census.frames
        labels = ndimage.label(share > _FLAW)[0]
        known = {labels[y, x] for grey, y, x in known_homes if grey == census.levels[level]}
        for label, window in enumerate(ndimage.find_objects(labels), 1):
            lit = share[window]
            if label in known or ((is_bar(lit) or is_bar(lit.T)) and not taken[window].any()):
                taken[window] = True
                found.append((level, labels == label))
    return found


def is_bar(lit: Array) -> bool:
    """Whether pixels that are lit in these shares of the frames, [H, W], fill from one side."""
    thickness, length = lit.shape
    if thickness not in _THICKNESS or length < _LEAST_LENGTH or np.ptp(lit, axis=0).max() > _FLAW:
        return False
    rise = np.diff(lit[0]) * np.sign(lit[0, -1] - lit[0, 0])
    return bool(
        rise.min() > -_FLAW and rise.sum() > _LEAST_SWING and (rise > 0).sum() >= _LEAST_MARKS
    )
