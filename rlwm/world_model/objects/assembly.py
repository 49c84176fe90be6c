"""Puts whole sprites together from kinds that are each one grey level in one area."""

import itertools

import numpy as np

from rlwm.core.types import Array
from rlwm.perception.components import AREA, KIND, X0, X1, Y0, Y1
from rlwm.world_model.objects.kinds import Kinds
from rlwm.world_model.objects.scene import NO_KIND, Lookup, kinds_at
from rlwm.world_model.objects.sightings import FRAME, RARE, copies, sightings

_TIGHT_GAP = 1
_WIDER_GAPS = {3: 0.92, 6: 0.75}  # A gap is used if it leaves under this share of a kind's blobs.
_TOUCHING = 5  # pixels
_POSE_STEP = 3  # pixels
_ATTACHED = 0.7  # What is fixed to other sprites this often is a part of them.
_SOLE = 0.97  # It is a part of one sprite if that accounts for this share of those times.
_MOST_BLOBS = 64  # of a frame are compared with each other


def assemble(kinds: Kinds, frames: list[Array], known_homes: Array) -> tuple[Lookup, Array]:
    """A lookup in which a sprite's colours are one kind, and which kinds [K] are mere trim.

    Trim is a colour that different sprites share, such as hair. The kinds at `known_homes` [S, 3]
    have slots, so they stay sprites of their own.
    """
    lookup = _joining(kinds.lookup, _TIGHT_GAP)
    lookup = _renamed(lookup, _paths(sightings(lookup, frames), kinds))
    known = np.append(kinds_at(lookup, known_homes), np.flatnonzero(kinds.is_gauge))
    owner = _owners(sightings(lookup, frames), len(lookup.gaps), known)
    trim = owner == NO_KIND
    lookup = _renamed(lookup, np.where(trim, np.arange(len(owner)), owner))
    return _joining(lookup, _gaps(lookup, frames)), trim


def kept_apart(lookup: Lookup, kind: int, frames: list[Array]) -> Lookup:
    """Stops sprites of `kind` that stand side by side from fusing, where they can do without.

    Those are sprites cut across, as by a belt: their pieces need only join one above the other.
    """
    widest = max(_WIDER_GAPS)
    if kind == NO_KIND or lookup.gaps[kind] != widest:
        return lookup
    side_gaps = lookup.side_gaps.copy()
    side_gaps[kind] = _TIGHT_GAP
    upright = lookup._replace(side_gaps=side_gaps)
    pieces, joined = (sightings(way, frames) for way in (_joining(lookup, _TIGHT_GAP), upright))
    pieces, joined = pieces[pieces[:, KIND] == kind], joined[joined[:, KIND] == kind]
    is_enough = len(joined) < _WIDER_GAPS[widest] * len(pieces)
    return upright if is_enough and copies(joined) > 1 else lookup


def _joining(lookup: Lookup, gaps: Array | int) -> Lookup:
    each = np.full_like(lookup.gaps, gaps)
    return lookup._replace(gaps=each, side_gaps=each)


def _renamed(lookup: Lookup, names: Array) -> Lookup:
    return lookup._replace(kinds=np.append(names, NO_KIND).astype(np.int8)[lookup.kinds])


def _paths(seen: Array, kinds: Kinds) -> Array:
    """Areas of one grey level that are never in use at once are the paths of one sprite."""
    homes = kinds.home
    when = [set(seen[seen[:, KIND] == kind, FRAME].tolist()) for kind in range(len(homes))]
    names = np.arange(len(homes))
    for first, second in itertools.combinations(np.flatnonzero(~kinds.is_gauge), 2):
        if names[first] == first and names[second] == second:
            fewest = min(len(when[first]), len(when[second]))
            together = len(when[first] & when[second]) > RARE * fewest
            if homes[first, 0] == homes[second, 0] and not together:
                names[second] = first
                when[first] |= when[second]
    return names


def _owners(seen: Array, count: int, known: Array) -> Array:
    """The kind that each is a part of: itself if it is a sprite, and NO_KIND if it is trim."""
    kind = seen[:, KIND]
    times = np.bincount(kind, minlength=count)
    area = np.bincount(kind, seen[:, AREA], count) / np.maximum(times, 1)
    part, whole = _fixed_pairs(seen)
    owner, settled = np.arange(count), np.isin(np.arange(count), known)
    for candidate in np.argsort(-area, kind="stable"):
        if not settled[candidate] and times[candidate]:
            links = (kind[part] == candidate) & settled[kind[whole]]
            blobs, owners = part[links], owner[kind[whole[links]]]
            if (attached := len(set(blobs))) >= _ATTACHED * times[candidate]:
                sole = [o for o in set(owners) if len(set(blobs[owners == o])) >= _SOLE * attached]
                owner[candidate] = max(sole, default=NO_KIND)
        settled[candidate] = True
    return owner


def _fixed_pairs(seen: Array) -> tuple[Array, Array]:
    """The rows [N], [N] of blobs that touch, at an offset that is common between their kinds."""
    near, far = seen[:, [X0, Y0]], seen[:, [X1, Y1]]
    pairs = [np.zeros((0, 2), np.int64)]
    for rows in np.split(np.arange(len(seen)), 1 + np.flatnonzero(np.diff(seen[:, FRAME]))):
        few = rows[:_MOST_BLOBS]
        reaches = (near[few, None] < far[few] + _TOUCHING).all(-1)
        unlike = seen[few, KIND, None] != seen[few, KIND]
        pairs.append(few[np.argwhere(reaches & reaches.T & unlike)])
    first, second = np.concatenate(pairs).T
    offset = np.rint(((near + far)[first] - (near + far)[second]) / (2 * _POSE_STEP))
    kinds = np.stack([seen[first, KIND], seen[second, KIND]], 1)
    # Sprites face both ways, so only the size of the sideways offset counts.
    poses = np.column_stack([kinds, np.abs(offset[:, 0]), offset[:, 1]])
    common = _times(poses) >= RARE * _times(kinds)
    return first[common], second[common]


def _times(rows: Array) -> Array:
    """How often each of `rows` [N, n] occurs among them."""
    _, which, counts = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    return counts[which]


def _gaps(lookup: Lookup, frames: list[Array]) -> Array:
    """A sprite's pieces join across a wider gap, unless that would mostly fuse separate sprites."""
    kinds = range(len(lookup.gaps))
    gaps = np.full(len(kinds), _TIGHT_GAP, np.int32)
    pieces = np.bincount(sightings(_joining(lookup, gaps), frames)[:, KIND], minlength=len(kinds))
    for gap, fragmented in _WIDER_GAPS.items():
        seen = sightings(_joining(lookup, gap), frames)
        for kind in kinds:
            joined = seen[seen[:, KIND] == kind]
            if copies(joined) <= 1 or len(joined) < fragmented * pieces[kind]:
                gaps[kind] = gap
    return gaps
