"""Decides which sprites get a slot, and which of them the player steers."""

import itertools
import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from rlwm.core.types import Array
from rlwm.world_model.objects.blobs import KIND, X0, X1, Y0, Y1, find_blobs
from rlwm.world_model.objects.census import Clip
from rlwm.world_model.objects.kinds import Kinds
from rlwm.world_model.objects.layout import AGE, ATTRIBUTES, HEIGHT, LEFT, TOP, WIDTH
from rlwm.world_model.objects.scene import NO_KIND, Lookup, Scene, Slots
from rlwm.world_model.objects.tracking import encode, read_only, sprite_kinds

_TIGHT_GAP, _LOOSE_GAP = 1, 6
_FRAGMENTED = (
    0.75  # A kind is in fragments if the loose gap leaves less than this share of its blobs.
)
_FRAME_STRIDE = 3
_RARE = 0.05  # A kind gets another slot if it needs one in this share of the frames that it is in.
_MOST_OF_A_KIND = 6
_MOST_CANDIDATES = 128
_LEAST_ACTIVITY = 0.004  # the share of steps in which an object must move to earn a slot
_LEAST_TRAVEL = 8  # pixels; what changes in place, such as a digit, is scenery
_ATTACHED = 0.85  # What touches some other object this often is only a part of one.
_TOUCHING = 3  # pixels


def cast(scene: Scene, kinds: Kinds, clips: list[Clip], room: int) -> Scene:
    """`scene` with the new kinds, and with slots added until there are at most `room`."""
    frames = [frame for clip in clips for frame in clip.frames[::_FRAME_STRIDE]]
    old, lookup = scene.slots, _reunited(kinds, frames)
    grey, row, column = old.home.T
    old = old._replace(kind=lookup.kinds[lookup.plane[grey], row, column].astype(np.int32))
    lookup = lookup._replace(gaps=_gaps(lookup, frames))
    everyone = _with_candidates(old, kinds.home, _sightings(lookup, frames))
    audition = scene._replace(slots=everyone, lookup=lookup)
    least_travel = min(_LEAST_TRAVEL, min(frames[0].shape) // 3)
    chosen = _choose(*follow(audition, clips), len(old.kind), room, least_travel)
    slots = Slots(*(field[chosen] for field in everyone))
    unused = ~np.isin(lookup.kinds, slots.kind)
    return scene._replace(
        slots=slots, lookup=lookup._replace(kinds=np.where(unused, np.int8(NO_KIND), lookup.kinds))
    )


def follow(scene: Scene, clips: list[Clip]) -> tuple[Array, Array, Array]:
    """The objects before and after each step, both [N, S, ATTRIBUTES], and its action [N]."""
    count = len(scene.slots.kind)
    tracks = [
        encode(scene, count, clip.frames, None)[:, : count * ATTRIBUTES]
        .reshape(len(clip.frames), count, ATTRIBUTES)
        .astype(np.int32)
        for clip in clips
    ]
    before, after = [track[:-1] for track in tracks], [track[1:] for track in tracks]
    actions = np.concatenate([clip.actions[1:] for clip in clips])
    return np.concatenate(before), np.concatenate(after), actions


def mutual_information(first: Array, second: Array) -> float:
    """In nats, between two sequences [N] of small whole numbers."""
    joint = np.zeros((first.max() + 1, second.max() + 1))
    np.add.at(joint, (first, second), 1 / len(first))
    independent = joint.sum(1, keepdims=True) * joint.sum(0, keepdims=True)
    return float(np.sum(joint[joint > 0] * np.log(joint[joint > 0] / independent[joint > 0])))


def _sightings(lookup: Lookup, frames: list[Array]) -> list[Array]:
    """For each kind, the frame number, left, top, width and height of its blobs, [N, 5]."""
    found = [
        find_blobs(sprite_kinds(read_only(frame), lookup.plane, lookup.kinds), lookup.gaps)[1]
        for frame in frames
    ]
    blobs, number = np.concatenate(found), np.repeat(range(len(found)), [len(f) for f in found])
    left, top = blobs[:, X0], blobs[:, Y0]
    table = np.stack([number, left, top, blobs[:, X1] - left, blobs[:, Y1] - top], 1)
    return [table[blobs[:, KIND] == kind] for kind in range(len(lookup.gaps))]


def _reunited(kinds: Kinds, frames: list[Array]) -> Lookup:
    """Areas of one grey level that are never in use at once are the paths of one sprite."""
    when = [set(seen[:, 0].tolist()) for seen in _sightings(kinds.lookup, frames)]
    target = np.append(np.arange(len(when)), NO_KIND).astype(np.int8)
    for first, second in itertools.combinations(range(len(when)), 2):
        apart = target[first] == first and target[second] == second
        together = len(when[first] & when[second]) > _RARE * min(
            map(len, (when[first], when[second]))
        )
        if apart and not together and kinds.home[first, 0] == kinds.home[second, 0]:
            target[second] = first
            when[first] |= when[second]
    return kinds.lookup._replace(kinds=target[kinds.lookup.kinds])


def _copies(sightings: Array) -> int:
    """How many of a kind are on screen at once, rare crowds aside."""
    counts = np.unique(sightings[:, 0], return_counts=True)[1]
    return int(np.quantile(counts, 1 - _RARE, method="lower")) if len(counts) else 0


def _gaps(lookup: Lookup, frames: list[Array]) -> Array:
    """A sprite's parts join across a wide gap, unless that would mostly fuse separate sprites."""
    tight, loose = (
        _sightings(lookup._replace(gaps=np.full_like(lookup.gaps, gap)), frames)
        for gap in (_TIGHT_GAP, _LOOSE_GAP)
    )
    joins = [
        _copies(joined) <= 1 or len(joined) < _FRAGMENTED * len(apart)
        for apart, joined in zip(tight, loose, strict=True)
    ]
    return np.where(joins, _LOOSE_GAP, _TIGHT_GAP).astype(np.int32)


def _with_candidates(slots: Slots, homes: Array, sightings: list[Array]) -> Slots:
    """`slots`, then one more for each copy of a kind that has none, unlike those it has."""
    rows = list(zip(*slots, strict=True))
    for kind, seen in enumerate(sightings):
        copies, taken = min(_copies(seen), _MOST_OF_A_KIND), slots.usual_box[slots.kind == kind]
        if copies > len(taken) and len(rows) < _MOST_CANDIDATES:
            boxes = _typical_boxes(seen[:, 1:], copies)
            for box in taken:
                boxes.pop(int(np.abs(_looks(np.array(boxes)) - _looks(box)).sum(1).argmin()))
            rows += [(homes[kind], kind, box) for box in boxes]
    if not rows:
        return slots
    columns = zip(zip(*rows, strict=True), slots, strict=True)
    return Slots(*(np.array(column, field.dtype) for column, field in columns))


def _looks(boxes: Array) -> Array:
    """Boxes [..., 4] in units where size counts most, then height on the screen."""
    return np.concatenate([boxes[..., :2] / (256, 64), 2 * np.log(boxes[..., 2:])], -1)


def _typical_boxes(boxes: Array, count: int) -> list[Array]:
    looks = _looks(boxes)
    by_size = looks[np.argsort(-looks.sum(1), kind="stable")]
    first_guess = np.stack([part.mean(0) for part in np.array_split(by_size, count)])
    with warnings.catch_warnings(action="ignore"):  # Identical copies leave clusters empty.
        cluster = kmeans2(looks, first_guess, minit="matrix")[1]
    members = [boxes[cluster == number] for number in range(count)]
    return [np.median(group if len(group) else boxes, 0) for group in members]


def _choose(
    before: Array, after: Array, actions: Array, kept: int, room: int, least_travel: int
) -> list[int]:
    """The first `kept` slots, then the busiest others. If none is kept, the avatar comes first."""
    visible = (before[..., AGE] == 0) & (after[..., AGE] == 0)
    change = (after - before)[..., LEFT : HEIGHT + 1]
    activity = (visible & change[..., :2].any(-1)).sum(0) / max(len(actions), 1)
    sides = np.sqrt(after[..., WIDTH] * after[..., HEIGHT])
    size = (sides * visible).sum(0) / np.maximum(visible.sum(0), 1)
    candidates = [
        int(slot)
        for slot in np.argsort(-activity * size, kind="stable")
        if slot >= kept
        and activity[slot] >= _LEAST_ACTIVITY
        and _travel(after[visible[:, slot], slot]) >= least_travel
    ]
    if candidates and not kept:
        ways = (np.sign(change) + 1) @ (1, 3, 0, 9) * visible + 27 * ~visible
        steering = [mutual_information(actions, ways[:, slot]) for slot in candidates]
        candidates.insert(0, candidates.pop(int(np.argmax(steering))))
    chosen = list(range(kept))
    for slot in candidates:
        if len(chosen) < room and not _is_a_part(after[visible[:, slot]], slot, chosen):
            chosen.append(slot)
    return chosen


def _is_a_part(objects: Array, slot: int, others: list[int]) -> bool:
    """Whether `slot`, in `objects` [N, S, ATTRIBUTES], nearly always touches one of `others`."""
    near = objects[..., LEFT : TOP + 1]
    far = near + objects[..., WIDTH : HEIGHT + 1] + _TOUCHING
    touches = ((near[:, [slot]] < far[:, others]) & (near[:, others] < far[:, [slot]])).all(-1)
    return bool((touches & (objects[:, others, AGE] == 0)).any(-1).mean() > _ATTACHED)


def _travel(track: Array) -> float:
    """How far both ends of an object's box, [N, ATTRIBUTES], go along one axis."""
    near = track[:, LEFT : TOP + 1]
    far = near + track[:, WIDTH : HEIGHT + 1]
    spans = [np.ptp(np.quantile(edge, (0.02, 0.98), axis=0), axis=0) for edge in (near, far)]
    return float(np.minimum(*spans).max())
