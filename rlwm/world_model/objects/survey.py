"""Works out the scene from footage."""

import numpy as np

from rlwm.core.protocols import Footage
from rlwm.core.types import Array
from rlwm.world_model.objects.casting import cast
from rlwm.world_model.objects.census import Census, Clip, sample, take_census
from rlwm.world_model.objects.kinds import find_kinds
from rlwm.world_model.objects.layout import ATTRIBUTES
from rlwm.world_model.objects.painting import take_portraits
from rlwm.world_model.objects.scene import NO_KIND, Lookup, Scene, Scenery
from rlwm.world_model.objects.tracking import cell_counts, encode, read_only, sprite_kinds

_LOOSE_SHARE = 0.02  # A pixel that is floor this often, and solid this often, can be cleared.
_STRUCTURE_SHARE = 0.1  # What is solid this often is drawn, unless the grid says that it is gone.


def survey(scene: Scene, footage: Footage, room: int) -> tuple[Scene, float]:
    """An updated scene with at most `room` slots, and the share of the motion that they cover."""
    palette = scene.scenery.palette.copy()
    clips = sample(footage, palette)
    census = take_census(clips)
    kinds = find_kinds(census, scene.slots.home)
    settled = len(scene.slots.kind) > 0  # The grid must keep its meaning from then on.
    scene = cast(scene, kinds, clips, room)
    floor = scene.scenery.floor if settled else _floor(census, scene.lookup)
    scene = scene._replace(scenery=_scenery(census, kinds.lookup, floor, palette))

    count = len(scene.slots.kind)
    encodings = np.concatenate([encode(scene, count, clip.frames, None) for clip in clips])
    objects = encodings[:, : count * ATTRIBUTES].reshape(len(encodings), count, ATTRIBUTES)
    frames = [frame for clip in clips for frame in clip.frames]
    portraits = take_portraits(scene, kinds.lookup, frames, objects)
    return scene._replace(portraits=portraits), _covered_motion(scene.lookup, clips)


def _is_sprite(census: Census, lookup: Lookup) -> Array:
    return lookup.kinds[lookup.plane[census.levels]] != NO_KIND


def _floor(census: Census, lookup: Lookup) -> Array:
    """The level that shows most where the sprites go."""
    sprite = _is_sprite(census, lookup)
    roamed = (sprite & (census.shown > 0)).any(0)
    shown = (census.shown * ~sprite * (roamed | ~roamed.any())).sum((1, 2))
    return np.array(census.levels[shown.argmax()], np.uint8)


def _scenery(census: Census, all_kinds: Lookup, floor: Array, palette: Array) -> Scenery:
    shown = census.shown * ~_is_sprite(census, all_kinds)
    solid = shown * (census.levels != floor)[:, None, None]
    solid_share = solid.sum(0) / np.maximum(shown.sum(0), 1)
    background = np.where(solid_share > _STRUCTURE_SHARE, census.levels[solid.argmax(0)], floor)
    loose = (solid_share > _LOOSE_SHARE) & (solid_share < 1 - _LOOSE_SHARE)
    fixed = (cell_counts(loose) == 0) & (cell_counts(background != floor) > 0)
    return Scenery(floor, background.astype(np.uint8), fixed, palette)


def _covered_motion(lookup: Lookup, clips: list[Clip]) -> float:
    """The share of changed pixels that a slot's sprite entered or left, in a typical step."""
    shares = []
    for pair in (clip.frames[:2] for clip in clips if len(clip.frames) > 1):
        kinds = np.stack([sprite_kinds(read_only(f), lookup.plane, lookup.kinds) for f in pair])
        if (changed := pair[0] != pair[1]).any():
            shares.append((kinds != NO_KIND).any(0)[changed].mean())
    return float(np.median(shares)) if shares else 0.0
