"""Decides which sprites are followed, and which of them get a slot of their own."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from rlwm.core.types import Array, Clip
from rlwm.perception.components import KIND
from rlwm.world_model.objects.assembly import assemble, kept_apart
from rlwm.world_model.objects.candidates import MOST_OF_A_KIND, with_candidates
from rlwm.world_model.objects.control import edges, steering
from rlwm.world_model.objects.kinds import Kinds
from rlwm.world_model.objects.layout import AGE, HEIGHT, LEFT, TOP, WIDTH
from rlwm.world_model.objects.scene import (
    BORROWER,
    HOMEBODY,
    NO_KIND,
    STRANGER,
    TRIM,
    Scene,
    Slots,
    kinds_at,
)
from rlwm.world_model.objects.sightings import copies, sightings
from rlwm.world_model.objects.tracking import follow

_FRAME_STRIDE = 3
_LEAST_ACTIVITY = 0.002  # the share of steps in which an object must move to be followed
_LEAST_TRAVEL = 8  # pixels; what changes in place, such as a digit, is scenery
_LARGEST = 64  # pixels a side; what is larger is a moving background
_CLOSE, _NEAR = 10, 24  # pixels
_SELDOM, _ALWAYS = 0.02, 0.9  # shares of the steps
_PATTERN = 3  # copies
_UNLIKE = 1.2  # in the log of width plus that of height; no slot would suit such an object
_COMMON = 0.15  # What is visible this often from the start gets a slot, if there is room.
_CROWDED = 0.98  # There are slots for all objects in this share of the frames.


class _Audition(NamedTuple):
    """S candidates, followed through N runs of three frames."""

    tracks: Array  # [N, 3, S, ATTRIBUTES]
    actions: Array  # [N, 2] that led to the last two frames

    @property
    def before(self) -> Array:
        return self.tracks[:, 1]

    @property
    def after(self) -> Array:
        return self.tracks[:, 2]

    @property
    def visible(self) -> Array:
        return self.after[..., AGE] == 0

    @property
    def stayed_visible(self) -> Array:
        return self.visible & (self.before[..., AGE] == 0)


def cast(scene: Scene, kinds: Kinds, clips: list[Clip], room: int) -> Scene:
    """`scene` with the new kinds, and with slots added until there are at most `room`."""
    if not len(kinds.home):
        return scene
    frames = [frame for clip in clips for frame in clip.frames[::_FRAME_STRIDE]]
    lookup, trim = assemble(kinds, frames, scene.slots.home)
    old = scene.slots._replace(kind=kinds_at(lookup, scene.slots.home))
    seen = sightings(lookup, frames)
    everyone = with_candidates(old, kinds, seen[~trim[seen[:, KIND]]])
    audition = _audition(scene._replace(slots=everyone, lookup=lookup), clips)
    if not audition.tracks.size:
        return scene
    kept = len(old.kind)
    players = _players(audition, everyone, kept, min(frames[0].shape))
    chosen = _with_slots(players, everyone, audition.visible, kept, room)
    if chosen:
        lookup = kept_apart(lookup, everyone.kind[chosen[0]], frames)

    numbers, levels = np.arange(len(trim)), kinds.home[:, 0].tolist()
    recorded = np.append(np.isin(numbers, everyone.kind[players]) | trim, False)
    swarms = np.array([copies(seen[seen[:, KIND] == k]) for k in numbers]) > 2 * MOST_OF_A_KIND
    wanted = scene.scenery.shade_levels.tolist()
    wanted += [levels[kind] for kind in everyone.kind[players] if kind != NO_KIND]
    shades = {level: shade for shade, level in enumerate(list(dict.fromkeys(wanted))[:STRANGER])}
    return scene._replace(
        slots=Slots(*(field[chosen] for field in everyone)),
        scenery=scene.scenery._replace(shade_levels=np.array(list(shades), np.int32)),
        lookup=lookup._replace(
            kinds=np.where(recorded[lookup.kinds], lookup.kinds, NO_KIND),
            shades=np.array([shades.get(level, STRANGER) for level in levels], np.int32),
            roles=np.select([trim, swarms | kinds.is_gauge], [TRIM, HOMEBODY], BORROWER).astype(
                np.int32
            ),
        ),
    )


def _audition(scene: Scene, clips: list[Clip]) -> _Audition:
    objects = np.concatenate([follow(scene, clip.frames) for clip in clips])
    actions = np.concatenate([clip.actions for clip in clips])
    place = np.concatenate([np.arange(len(clip.frames)) for clip in clips])
    runs = np.flatnonzero(place >= 2)[:, None] + (-2, -1, 0)
    return _Audition(objects[runs], actions[runs[:, 1:]])


def _players(audition: _Audition, slots: Slots, kept: int, screen_side: int) -> list[int]:
    """The first `kept` candidates, or else the avatar. Then gauges, missiles, and the busiest."""
    after, visible = audition.after, audition.visible
    moved = audition.stayed_visible & (after - audition.before)[..., LEFT : TOP + 1].any(-1)
    weight = (moved * np.sqrt(after[..., WIDTH] * after[..., HEIGHT])).mean(0)
    ranges = np.stack([_range(after[visible[:, slot], slot]) for slot in range(len(weight))])
    travel = np.minimum(*np.split(ranges[:, 1] - ranges[:, 0], 2, -1)).max(-1)
    sprites = (
        (moved.mean(0) >= _LEAST_ACTIVITY)
        & (travel >= min(_LEAST_TRAVEL, screen_side // 3))
        & ((after[..., WIDTH : HEIGHT + 1].max(-1) * visible).sum(0) <= _LARGEST * visible.sum(0))
        & ~slots.is_gauge
    )
    if not kept and not sprites.any():
        return []
    first = list(range(kept)) or [_avatar(audition, sprites)]
    sprites[first] = True
    in_play = _linked(ranges, sprites, first[0])
    if 2 * weight[in_play].sum() > weight[sprites].sum():  # Otherwise the avatar is in doubt.
        sprites = in_play
    sprites = sprites & ~_backdrop(audition, slots.kind, sprites) | slots.is_gauge
    order = np.lexsort((-weight, ~_fired(audition, first[0]), ~slots.is_gauge))
    return first + [int(slot) for slot in order if sprites[slot] and slot not in first]


def _avatar(audition: _Audition, among: Array) -> int:
    """A missile answers the action too, but it keeps vanishing and starting over."""
    step = np.abs(edges(audition.after) - edges(audition.before)).max(-1)
    steady = (audition.stayed_visible & (step < _NEAR)).mean(0)
    return int(np.argmax(np.where(among, steering(*audition) * steady**3, -1)))


def _fired(audition: _Audition, avatar: int) -> Array:
    """Which candidates [S] often appear, and mostly beside the avatar."""
    appeared = audition.visible & ~audition.stayed_visible
    gap = _gap(edges(audition.after), edges(audition.after[:, [avatar]]))
    return (appeared & (gap < _NEAR)).mean(0) > np.maximum(appeared.mean(0) / 2, _SELDOM)


def _range(track: Array) -> Array:
    """The low and high values [2, 4] of each edge of an object, [N, ATTRIBUTES]."""
    return np.quantile(edges(track), (0.02, 0.98), axis=0) if len(track) else np.zeros((2, 4))


def _linked(ranges: Array, among: Array, avatar: int) -> Array:
    """Which objects roam near the avatar, or near one that does. A gauge or a radar does not."""
    reaches = (ranges[:, None, 0, :2] <= ranges[:, 1, 2:] + _NEAR).all(-1) & among
    group = connected_components(reaches & reaches.T, directed=False)[1]
    return group == group[avatar]


def _backdrop(audition: _Audition, kinds: Array, among: Array) -> Array:
    """Which candidates [S] are of a kind that scrolls by in numbers, with nothing near it."""
    boxes, visible = edges(audition.after[::_FRAME_STRIDE]), audition.visible[::_FRAME_STRIDE]
    backdrop = np.zeros(len(kinds), bool)
    for kind in np.unique(kinds[among]):
        own, others = kinds == kind, among & (kinds != kind)
        if np.count_nonzero(visible[:, own].mean(0) > _ALWAYS) >= _PATTERN:
            near = _gap(boxes[:, own, None], boxes[:, None, others]) <= _CLOSE
            met = (near & visible[:, None, others]).any(-1) & visible[:, own]
            backdrop[own] = met.mean() < _SELDOM
    return backdrop


def _gap(first: Array, second: Array) -> Array:
    """The pixels between boxes, given by their edges [..., 4], along the wider axis."""
    return np.maximum(first[..., :2] - second[..., 2:], second[..., :2] - first[..., 2:]).max(-1)


def _with_slots(
    players: list[int], slots: Slots, visible: Array, kept: int, room: int
) -> list[int]:
    """Those of `players` that get a slot, given when each is `visible` [N, S]."""
    chosen, share = players[: max(kept, 1)], visible.mean(0)
    sizes = slots.usual_box[:, 2:]
    for slot in players:
        unlike = (np.abs(np.log(sizes[chosen] / sizes[slot])).sum(-1) > _UNLIKE).all()
        first_of_its_kind = slots.kind[slot] not in slots.kind[chosen]
        if first_of_its_kind and unlike and share[slot] >= _SELDOM and len(chosen) < room:
            chosen.append(slot)
    at_once = np.quantile(visible[:, players].sum(1), _CROWDED, method="higher")
    for slot in players:
        wanted = len(chosen) <= at_once or (not kept and share[slot] >= _COMMON)
        if wanted and slot not in chosen and len(chosen) < room:
            chosen.append(slot)
    return chosen
