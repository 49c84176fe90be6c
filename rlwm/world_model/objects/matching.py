"""Decides which blob of a frame is the object in which slot."""

import math

import numba
import numpy as np

from rlwm.core.types import Array
from rlwm.perception.components import KIND, X0, X1, Y0, Y1
from rlwm.world_model.objects.layout import AGE, HEIGHT, LEFT, SHADE, TOP, WIDTH
from rlwm.world_model.objects.poses import pose
from rlwm.world_model.objects.scene import BORROWER, STRANGER

_PIXELS_PER_COST = 8.0
_COST_OF_A_JUMP = 3.0
_COST_OF_BORROWING = 4.0
_CLAIM_OF_THE_AVATAR = 3.5  # over other slots of its kind
_STEPS_OF_MEMORY = 3
_LONGEST_STEP = 16  # pixels, for an object in a borrowed slot
_LARGEST_BORROWER = 40  # pixels a side
_MOST_BLOBS = 128  # bounds the time that a screen full of specks takes


@numba.njit(cache=True)
def assign(
    blobs: Array,
    objects: Array,
    shades: Array,
    roles: Array,
    pose_odds: Array,
    slot_kinds: Array,
    usual: Array,
) -> Array:
    """The slot of each blob, or -1. The cheapest pair is matched first."""
    considered = _shortlist(blobs, slot_kinds)
    costs = np.full((len(considered), len(slot_kinds)), np.inf)
    for row in range(len(considered)):
        blob = blobs[considered[row]]
        kind, side = blob[KIND], max(blob[X1] - blob[X0], blob[Y1] - blob[Y0])
        may_borrow = roles[kind] == BORROWER and side <= _LARGEST_BORROWER
        for slot in range(len(slot_kinds)):
            last, is_avatar = objects[slot], slot == 0
            if kind == slot_kinds[slot]:
                claim = _CLAIM_OF_THE_AVATAR + pose_odds[pose(blob)] if is_avatar else 0.0
                costs[row, slot] = _cost(blob, last, usual[slot]) - claim
            elif may_borrow and (not is_avatar or last[AGE] == 0):  # An avatar may change colour.
                costs[row, slot] = _borrowing_cost(blob, shades[kind], last, usual[slot])
    slot_of = np.full(len(blobs), -1, np.int32)
    for _ in range(min(len(considered), len(slot_kinds))):
        row, slot = divmod(int(costs.argmin()), len(slot_kinds))
        if costs[row, slot] == np.inf:
            break
        slot_of[considered[row]] = slot
        costs[row, :] = costs[:, slot] = np.inf
    for late in considered[slot_of[considered] < 0]:  # With no room left, a borrower goes.
        for other in considered[slot_of[considered] >= 0]:
            if blobs[late, KIND] == slot_kinds[slot_of[other]] != blobs[other, KIND]:
                slot_of[late], slot_of[other] = slot_of[other], -1
                break
    return slot_of


@numba.njit(cache=True)
def _shortlist(blobs: Array, slot_kinds: Array) -> Array:
    """The numbers of the blobs to consider. Kinds with an early slot come first."""
    chosen, count = np.empty(_MOST_BLOBS, np.int64), 0
    waiting = np.ones(len(blobs), np.bool_)
    for slot in range(len(slot_kinds) + 1):
        for index in range(len(blobs)):
            is_due = slot == len(slot_kinds) or blobs[index, KIND] == slot_kinds[slot]
            if is_due and waiting[index] and count < _MOST_BLOBS:
                chosen[count], waiting[index], count = index, False, count + 1
    return chosen[:count]


@numba.njit(cache=True)
def _cost(blob: Array, last: Array, usual: Array) -> float:
    """How unlike a slot's object a blob is: in size, in its usual place, and since last seen."""
    place = (abs(blob[X0] - usual[0]) / 4 + abs(blob[Y0] - usual[1])) / (8 * _PIXELS_PER_COST)
    travel = _COST_OF_A_JUMP
    if last[AGE] < _STEPS_OF_MEMORY:
        travel = min(_distance(blob, last) / _PIXELS_PER_COST, travel)
    return _size_cost(blob, usual[2], usual[3]) + min(place, 1.0) + travel


@numba.njit(cache=True)
def _borrowing_cost(blob: Array, shade: int, last: Array, usual: Array) -> float:
    """A slot in use passes only to what stands in its object's place, in whatever colour."""
    if last[AGE] >= _STEPS_OF_MEMORY:
        return _COST_OF_BORROWING + _cost(blob, last, usual)
    if _distance(blob, last) > _LONGEST_STEP:
        return np.inf
    fee = 0.5 if shade == last[SHADE] and shade != STRANGER else _COST_OF_BORROWING
    size = _size_cost(blob, float(last[WIDTH]), float(last[HEIGHT]))
    return fee + size + _distance(blob, last) / _PIXELS_PER_COST


@numba.njit(cache=True)
def _distance(blob: Array, last: Array) -> float:
    return abs(blob[X0] - float(last[LEFT])) + abs(blob[Y0] - float(last[TOP]))


@numba.njit(cache=True)
def _size_cost(blob: Array, width: float, height: float) -> float:
    wider, taller = (blob[X1] - blob[X0]) / width, (blob[Y1] - blob[Y0]) / height
    return 2 * (abs(math.log(wider)) + abs(math.log(taller)))
