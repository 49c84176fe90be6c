"""Draws a state as a frame."""

import cv2
import numpy as np

from rlwm.core.types import Array
from rlwm.world_model.objects.layout import (
    AGE,
    ATTRIBUTES,
    CELL,
    HEIGHT,
    LEFT,
    SHADE,
    SHADES,
    WIDTH,
)
from rlwm.world_model.objects.scene import (
    PORTRAIT_SIDE,
    PORTRAITS,
    TRIM,
    Portraits,
    Scene,
    Scenery,
)
from rlwm.world_model.objects.tracking import cell_counts, read_only, sprite_kinds

_UNKNOWN_GREY = 200
_LEAST_CLUTTER = 6  # pixels of a cell


def paint(scene: Scene, objects: Array, grid: Array) -> Array:
    """The frame [H, W, C] for `objects` [S, ATTRIBUTES] on a `grid` of cells."""
    frame = _backdrop(scene.scenery, grid)
    for slot in reversed(range(len(scene.slots.kind))):
        if objects[slot, AGE] == 0:
            left, top, w, h = objects[slot, LEFT : HEIGHT + 1].astype(int)
            pixels, shapes = (part[int(objects[slot, SHADE])] for part in scene.portraits)
            portrait = pixels[np.abs(shapes - objects[slot, WIDTH:].astype(int)).sum(1).argmin()]
            window = frame[top : top + h, left : left + w]
            sprite = _resized(portrait, w, h)[: window.shape[0], : window.shape[1]]
            window[sprite >= 0] = sprite[sprite >= 0]
    return scene.scenery.palette[frame]


def _backdrop(scenery: Scenery, grid: Array) -> Array:
    """The grey frame [H, W] behind the objects. Those of a swarm that have no slot are blocks."""
    height, width = scenery.background.shape
    usual = cell_counts(scenery.background != scenery.floor)
    emptied, filled = (
        cells.repeat(CELL, 0).repeat(CELL, 1)[:height, :width]
        for cells in (2 * grid < usual, grid >= usual + _LEAST_CLUTTER)
    )
    return np.select([emptied, filled], [scenery.floor, scenery.clutter], scenery.background)


def take_portraits(scene: Scene, frames: list[Array], objects: Array) -> Portraits:
    """The commonest shapes of each shade, from `frames` and their `objects` [N, S, ATTRIBUTES].

    A shade with no portrait is drawn as a plain box.
    """
    lookup = scene.lookup
    plain = np.full(SHADES, _UNKNOWN_GREY, np.int16)
    plain[: len(scene.scenery.shade_levels)] = scene.scenery.shade_levels
    pixels = np.tile(plain[:, None, None, None], (1, PORTRAITS, PORTRAIT_SIDE, PORTRAIT_SIDE))
    shapes = np.zeros((SHADES, PORTRAITS, ATTRIBUTES - WIDTH), np.uint8)
    for shade in range(SHADES):
        when, slots = np.nonzero((objects[..., AGE] == 0) & (objects[..., SHADE] == shade))
        seen = objects[when, slots]
        _, first, times = np.unique(seen[:, WIDTH:], axis=0, return_index=True, return_counts=True)
        commonest = first[np.argsort(-times, kind="stable")]
        belongs = np.append((lookup.shades == shade) | (lookup.roles == TRIM), False)
        for number, index in enumerate(np.resize(commonest, PORTRAITS if len(seen) else 0)):
            frame, (left, top, w, h) = frames[when[index]], seen[index, LEFT : HEIGHT + 1]
            kinds = sprite_kinds(read_only(frame), lookup.plane, lookup.kinds)
            crop = np.where(belongs[kinds], frame, np.int16(-1))[top : top + h, left : left + w]
            pixels[shade, number] = _resized(crop, PORTRAIT_SIDE, PORTRAIT_SIDE)
            shapes[shade, number] = seen[index, WIDTH:]
    return Portraits(pixels, shapes)


def _resized(image: Array, width: int, height: int) -> Array:
    return cv2.resize(image, (int(width), int(height)), interpolation=cv2.INTER_NEAREST_EXACT)
