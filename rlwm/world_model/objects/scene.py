"""What is known about a game's screen without any gradient."""

from typing import NamedTuple

import numpy as np

from rlwm.core.types import Array
from rlwm.world_model.objects.layout import SHADES, grid_shape
from rlwm.world_model.objects.poses import POSES

NO_KIND = -1
# What a blob with no slot of its kind does: stay in the grid, take a free slot, or go unrecorded.
HOMEBODY, BORROWER, TRIM = range(3)
STRANGER = SHADES - 1  # the shade of a colour that is new, or one too many
PORTRAITS = 12  # of each shade
PORTRAIT_SIDE = 48


class Slots(NamedTuple):
    """Places for S objects. Slots keep their meaning through a run, and are only added."""

    home: Array  # [S, 3] a grey level, row and column that belong to its kind
    kind: Array  # [S] or NO_KIND
    usual_box: Array  # [S, 4] left, top, width, height
    is_gauge: Array  # [S] bool


class Lookup(NamedTuple):
    """Tells the kind of sprite that a pixel belongs to: `kinds[plane[grey], row, column]`."""

    plane: Array  # [256]
    kinds: Array  # [P, H, W] int8
    gaps: Array  # [K] pixels across which the parts of one sprite join, one above the other
    shades: Array  # [K]
    roles: Array  # [K]
    pose_odds: Array  # [POSES] the log odds that a blob of the avatar's kind is the avatar
    side_gaps: Array  # [K] like `gaps`, for parts that lie side by side


class Scenery(NamedTuple):
    floor: Array  # [] the grey level that sprites move on
    background: Array  # [H, W] grey
    fixed: Array  # [grid rows, grid columns] bool, the cells that never change
    clutter: Array  # [H, W] grey, of what usually fills a cell beyond the background
    palette: Array  # [256, C] the colour of each grey level
    shade_levels: Array  # the grey level of each shade in use; only ever added to


class Portraits(NamedTuple):
    """How objects of each shade have looked, for rendering."""

    pixels: Array  # [SHADES, PORTRAITS, PORTRAIT_SIDE, PORTRAIT_SIDE] int16 grey, or -1 for none
    shape: Array  # [SHADES, PORTRAITS, 4] the attributes from WIDTH on


class Scene(NamedTuple):
    slots: Slots
    lookup: Lookup
    scenery: Scenery
    portraits: Portraits


def kinds_at(lookup: Lookup, homes: Array) -> Array:
    """The kinds [S] of `homes` [S, 3], each a grey level, row and column."""
    grey, row, column = homes.T
    return lookup.kinds[lookup.plane[grey], row, column].astype(np.int32)


def plain_lookup(plane: Array, kinds: Array, count: int) -> Lookup:
    """For `count` kinds, before anything else is known about them."""
    zeros = np.zeros(count, np.int32)
    even = np.zeros(POSES, np.float32)
    return Lookup(
        plane, kinds, gaps=zeros, shades=zeros, roles=zeros, pose_odds=even, side_gaps=zeros
    )


def blank_scene(frame_shape: tuple[int, ...]) -> Scene:
    """Before any frame was seen: no objects."""
    height, width, channels = frame_shape
    none = np.zeros(0, np.int32)
    return Scene(
        Slots(np.zeros((0, 3), np.int32), none, np.zeros((0, 4), np.float32), np.zeros(0, bool)),
        plain_lookup(np.zeros(256, np.int32), np.full((1, height, width), NO_KIND, np.int8), 0),
        Scenery(
            np.array(0, np.uint8),
            np.zeros((height, width), np.uint8),
            np.zeros(grid_shape(frame_shape), bool),
            np.zeros((height, width), np.uint8),
            np.arange(256, dtype=np.uint8).repeat(channels).reshape(256, channels),
            none,
        ),
        Portraits(
            np.full((SHADES, PORTRAITS, PORTRAIT_SIDE, PORTRAIT_SIDE), -1, np.int16),
            np.zeros((SHADES, PORTRAITS, 4), np.uint8),
        ),
    )
