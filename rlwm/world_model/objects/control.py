"""What the player controls: which object, and until when."""

import numpy as np

from rlwm.core.types import Array
from rlwm.world_model.objects.layout import AGE, HEIGHT, LEFT, TOP, WIDTH

LOOK_BACK = 64  # steps before an ending
_FEWEST_ENDINGS = 6
_JITTER = 2  # pixels
_SHORTEST_LEAD = 6  # steps
_MOST, _SHARP_DROP = 0.85, 0.25  # shares of the endings


def edges(objects: Array) -> Array:
    """[..., ATTRIBUTES] to the left, top, right and bottom, [..., 4]."""
    near = objects[..., LEFT : TOP + 1]
    return np.concatenate([near, near + objects[..., WIDTH : HEIGHT + 1]], -1)


def steering(tracks: Array, actions: Array) -> Array:
    """How much of each object's movement the action explains, beyond its own momentum. [S]

    `tracks` is [N, 3, S, ATTRIBUTES]: runs of three frames. `actions` [N, 2] led to the last two.
    The result is the variance explained in the signs of the four edges' steps, summed.
    """
    seen = tracks[..., AGE] == 0
    steps = np.sign(np.diff(edges(tracks), axis=1)) * (seen[:, 1:] & seen[:, :-1])[..., None]
    pressed = np.eye(actions.max() + 1)[actions].reshape(len(actions), -1)

    def unexplained(causes: Array, effects: Array) -> float:
        fit = np.linalg.lstsq(causes.T @ causes, causes.T @ effects, rcond=1e-10)[0]
        return float(np.square(effects - causes @ fit).sum(-1).mean())

    gains = []
    for before, after in steps.transpose(2, 1, 0, 3):
        momentum = np.column_stack([np.ones(len(before)), before])
        both = np.column_stack([momentum, pressed])
        gains.append(unexplained(momentum, after) - unexplained(both, after))
    return np.array(gains)


def ending_lead(avatar: Array) -> int:
    """For how many steps before a life ends the avatar is already lost.

    `avatar` is [N, LOOK_BACK, ATTRIBUTES], the frames up to each of N endings. While it dies it
    stays put or is hidden, and for equally long each time. One that merely idles has no set time.
    """
    if len(avatar) < _FEWEST_ENDINGS:
        return 0
    back = avatar[:, -2::-1]  # The last frame may show the next life.
    seen = back[..., AGE] == 0
    resting_place = edges(back)[np.arange(len(back)), seen.argmax(1), None]
    stays = ~seen | (np.abs(edges(back) - resting_place).max(-1) <= _JITTER)
    staying = np.logical_and.accumulate(stays, 1).mean(0)  # by the number of steps back
    lead = int(np.count_nonzero(staying >= _MOST))
    if not _SHORTEST_LEAD <= lead <= len(staying) - _SHORTEST_LEAD:
        return 0
    return lead if staying[lead - 1] - staying[lead - 1 + _SHORTEST_LEAD] >= _SHARP_DROP else 0
