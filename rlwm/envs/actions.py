"""The check on actions that every batch env makes."""

import numpy as np

from rlwm.core.errors import InputError
from rlwm.core.types import Array, EnvSpec


def checked_actions(actions: Array, count: int, spec: EnvSpec) -> Array:
    """`actions` as int32, if they are one valid action for each of `count` envs."""
    actions = np.asarray(actions)
    well_formed = actions.shape == (count,) and actions.dtype.kind in "iu"
    if not well_formed or actions.min() < 0 or actions.max() >= spec.action_count:
        raise InputError(
            f"Expected {count} whole numbers from 0 to {spec.action_count - 1} as actions, "
            f"got {actions.tolist()}."
        )
    return actions.astype(np.int32)
