"""Proposes a slot for each copy of a sprite that is usually on screen."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2

from rlwm.core.types import Array
from rlwm.perception.components import KIND, X0, X1, Y0, Y1
from rlwm.world_model.objects.kinds import Kinds
from rlwm.world_model.objects.scene import Slots
from rlwm.world_model.objects.sightings import copies

MOST_OF_A_KIND = 6
_MOST_CANDIDATES = 128


def with_candidates(slots: Slots, kinds: Kinds, seen: Array) -> Slots:
    """`slots`, then one more for each copy of a kind that has none, unlike those it has."""
    rows = list(zip(*slots, strict=True))
    for kind, home in enumerate(kinds.home):
        blobs, taken = seen[seen[:, KIND] == kind], slots.usual_box[slots.kind == kind]
        count = min(copies(blobs), MOST_OF_A_KIND)
        if count > len(taken) and len(rows) < _MOST_CANDIDATES:
            corner = blobs[:, [X0, Y0]]
            boxes = _typical_boxes(np.hstack([corner, blobs[:, [X1, Y1]] - corner]), count)
            for box in taken:
                boxes.pop(int(np.abs(_looks(np.array(boxes)) - _looks(box)).sum(1).argmin()))
            rows += [(home, kind, box, kinds.is_gauge[kind]) for box in boxes]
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
