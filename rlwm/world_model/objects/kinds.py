"""Tells sprites from scenery. A kind of sprite is one grey level within one area that it roams."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from rlwm.core.types import Array
from rlwm.world_model.objects.census import Census
from rlwm.world_model.objects.scene import NO_KIND, Lookup, Scene, plain_lookup

_STILL_SHARE = 0.85  # A pixel that shows one level this often is scenery.
_JOINING_SIDE = 7  # Visited pixels this close belong to one area.
_LEAST_TURNOVER = 0.04  # of a sprite's pixels are new in an average frame; digits change less
_LEAST_ARRIVALS = 8
_REACH = 32  # A kind is also expected this far from where it was seen.
_MOST_KINDS = 100
_GRAZE = 8  # pixels
_FLEETING_SHARE = 0.01  # of the frames


class Kinds(NamedTuple):
    lookup: Lookup
    home: Array  # [K, 3] each kind's grey level, and the row and column where it moves most
    is_gauge: Array  # [K]


class _Area(NamedTuple):
    activity: float
    level: int  # an index into the census's levels
    label: int
    home: tuple[int, int]


def find_kinds(census: Census, before: Scene, bars: list[tuple[int, Array]]) -> Kinds:
    """What had a slot `before` stays a kind, even if it has since stood still.

    Each of the gauges' `bars`, a level's index and its pixels, is a kind too.
    """
    known_homes, earlier = before.slots.home, before.lookup
    had_slot = np.isin(earlier.kinds, before.slots.kind[before.slots.kind != NO_KIND])
    still = (census.shown > _STILL_SHARE * census.frames) & ~had_slot[earlier.plane[census.levels]]
    scenery, visited = still | (census.in_large_area > census.shown // 2), census.shown > 0
    for grey, y, x in known_homes:
        visited[census.levels == grey, y, x], scenery[census.levels == grey, y, x] = True, False
    labels = np.stack([_areas(pixels) for pixels in visited & ~scenery])
    gauges = set()
    for level, bar in bars:
        labels[level, bar], scenery[level, bar] = labels[level].max() + 1, False
        gauges.add((level, int(labels[level].max())))
    areas = [
        area
        for level in range(len(census.levels))
        for area in _sprite_areas(census, level, labels[level], known_homes, gauges)
    ]
    areas = sorted(areas, reverse=True)[:_MOST_KINDS]
    plane, planes = np.zeros(256, np.int32), [np.full(labels.shape[1:], NO_KIND, np.int8)]
    for level in sorted({area.level for area in areas}):
        kind_of_label = np.full(labels[level].max() + 1, NO_KIND, np.int8)
        for kind, area in enumerate(areas):
            if area.level == level:
                kind_of_label[area.label] = kind
        distance, nearest = ndimage.distance_transform_edt(labels[level] == 0, return_indices=True)
        kinds = kind_of_label[labels[level][tuple(nearest)]]
        plane[census.levels[level]] = len(planes)
        # A sprite that touches a wall of its own colour looks like a part of that large area.
        grazed = (distance <= _GRAZE) & (census.shown[level] < _FLEETING_SHARE * census.frames)
        outside = (scenery[level] & ~grazed) | (distance > _REACH)
        planes.append(np.where(outside, np.int8(NO_KIND), kinds))
    lookup = plain_lookup(plane, np.stack(planes), len(areas))
    homes = np.array([(census.levels[area.level], *area.home) for area in areas], np.int32)
    is_gauge = np.array([(area.level, area.label) in gauges for area in areas], bool)
    return Kinds(lookup, homes.reshape(-1, 3), is_gauge)


def _areas(visited: Array) -> Array:
    """Labels from 1 for the `visited` pixels [H, W], and 0 elsewhere."""
    return ndimage.label(ndimage.maximum_filter(visited, _JOINING_SIDE))[0] * visited


def _sprite_areas(
    census: Census, level: int, labels: Array, known_homes: Array, gauges: set[tuple[int, int]]
) -> list[_Area]:
    known = {labels[y, x] for grey, y, x in known_homes if grey == census.levels[level]}
    known |= {label for gauge_level, label in gauges if gauge_level == level}
    areas = []
    for label, window in enumerate(ndimage.find_objects(labels), 1):
        if window is None:  # A gauge took all of it.
            continue
        inside = labels[window] == label
        shown, arrived = (
            census.shown[level][window] * inside,
            census.arrived[level][window] * inside,
        )
        moves = arrived.sum() >= max(_LEAST_TURNOVER * shown.sum(), _LEAST_ARRIVALS)
        if label in known or moves:
            y, x = np.unravel_index(arrived.argmax(), arrived.shape)
            home = (window[0].start + int(y), window[1].start + int(x))
            activity = np.inf if label in known else float(arrived.sum())
            areas.append(_Area(activity, level, label, home))
    return areas
