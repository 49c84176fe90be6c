"""What is known about a game's screen without any gradient."""

from typing import NamedTuple

import numpy as np

from rlwm.core.types import Array
from rlwm.world_model.objects.layout import grid_shape

NO_KIND = -1
PORTRAITS = 12  # of each slot
PORTRAIT_SIDE = 48


class Slots(NamedTuple):
    """Places for S objects. A slot keeps its meaning through a run, and slots are only added."""

    home: Array  # [S, 3] a grey level, row and column that belong to its kind
    kind: Array  # [S] or NO_KIND
    usual_box: Array  # [S, 4] left, top, width, height


class Lookup(NamedTuple):
    """Tells the kind of sprite that a pixel belongs to: `kinds[plane[grey], row, column]`."""

    plane: Array  # [256]
    kinds: Array  # [P, H, W] int8
    gaps: Array  # [K] pixels across which the parts of one sprite join


class Scenery(NamedTuple):
    floor: Array  # [] the grey level that sprites move on
    background: Array  # [H, W] grey
    fixed: Array  # [grid rows, grid columns] bool, the cells that never change
    palette: Array  # [256, C] the colour of each grey level


class Portraits(NamedTuple):
    """How each slot's object has looked, for rendering."""

    pixels: Array  # [S, PORTRAITS, PORTRAIT_SIDE, PORTRAIT_SIDE] int16 grey, or -1 for none
    shape: Array  # [S, PORTRAITS, 4] the attributes from WIDTH on


class Scene(NamedTuple):
    slots: Slots
    lookup: Lookup
    scenery: Scenery
    portraits: Portraits


def blank_scene(frame_shape: tuple[int, ...]) -> Scene:
    """Before any frame was seen: no objects."""
    height, width, channels = frame_shape
    return Scene(
        Slots(np.zeros((0, 3), np.int32), np.zeros(0, np.int32), np.zeros((0, 4), np.float32)),
        Lookup(
            np.zeros(256, np.int32),
            np.full((1, height, width), NO_KIND, np.int8),
            np.zeros(0, np.int32),
        ),
        Scenery(
            np.array(0, np.uint8),
            np.zeros((height, width), np.uint8),
            np.zeros(grid_shape(frame_shape), bool),
            np.arange(256, dtype=np.uint8).repeat(channels).reshape(256, channels),
        ),
        Portraits(
            np.zeros((0, PORTRAITS, PORTRAIT_SIDE, PORTRAIT_SIDE), np.int16),
            np.zeros((0, PORTRAITS, 4), np.uint8),
        ),
    )
