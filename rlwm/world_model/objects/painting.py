"""Draws a state as a frame."""

import cv2
import numpy as np

from rlwm.core.types import Array
from rlwm.world_model.objects.layout import AGE, ATTRIBUTES, CELL, HEIGHT, LEFT, WIDTH
from rlwm.world_model.objects.scene import (
    NO_KIND,
    PORTRAIT_SIDE,
    PORTRAITS,
    Lookup,
    Portraits,
    Scene,
)
from rlwm.world_model.objects.tracking import cell_counts, read_only, sprite_kinds


def paint(scene: Scene, objects: Array, grid: Array) -> Array:
    """The frame [H, W, C] for `objects` [S, ATTRIBUTES] on a `grid` of cells."""
    floor, background, _, palette = scene.scenery
    height, width = background.shape
    emptied = (2 * grid < cell_counts(background != floor)).repeat(CELL, 0).repeat(CELL, 1)
    frame = np.where(emptied[:height, :width], floor, background)
    for slot in reversed(range(len(scene.slots.kind))):
        if objects[slot, AGE] == 0:
            left, top, w, h = objects[slot, LEFT : HEIGHT + 1].astype(int)
            unlikeness = np.abs(scene.portraits.shape[slot] - objects[slot, WIDTH:].astype(int))
            portrait = scene.portraits.pixels[slot, unlikeness.sum(1).argmin()]
            window = frame[top : top + h, left : left + w]
            sprite = _resized(portrait, w, h)[: window.shape[0], : window.shape[1]]
            window[sprite >= 0] = sprite[sprite >= 0]
    return palette[frame]


def take_portraits(
    scene: Scene, all_kinds: Lookup, frames: list[Array], objects: Array
) -> Portraits:
    """The commonest shapes of each slot, from `frames` and their `objects` [N, S, ATTRIBUTES].

    A portrait includes the sprite's other colours, which `all_kinds` knows but no slot follows.
    """
    count = len(scene.slots.kind)
    pixels = np.full((count, PORTRAITS, PORTRAIT_SIDE, PORTRAIT_SIDE), -1, np.int16)
    shapes = np.zeros((count, PORTRAITS, ATTRIBUTES - WIDTH), np.uint8)
    for slot in range(count):
        seen = np.flatnonzero(objects[:, slot, AGE] == 0)
        _, first, times = np.unique(
            objects[seen, slot, WIDTH:], axis=0, return_index=True, return_counts=True
        )
        commonest = seen[first[np.argsort(-times, kind="stable")]]
        for number, index in enumerate(np.resize(commonest, PORTRAITS if len(seen) else 0)):
            left, top, w, h = objects[index, slot, LEFT : HEIGHT + 1].astype(int)
            kinds = sprite_kinds(read_only(frames[index]), all_kinds.plane, all_kinds.kinds)
            others = np.isin(kinds, scene.slots.kind) & (kinds != scene.slots.kind[slot])
            own = np.where((kinds == NO_KIND) | others, -1, frames[index].astype(np.int16))
            crop = own[top : top + h, left : left + w]
            pixels[slot, number] = _resized(crop, PORTRAIT_SIDE, PORTRAIT_SIDE)
            shapes[slot, number] = objects[index, slot, WIDTH:]
    return Portraits(pixels, shapes)


def _resized(image: Array, width: int, height: int) -> Array:
    return cv2.resize(image, (int(width), int(height)), interpolation=cv2.INTER_NEAREST_EXACT)
