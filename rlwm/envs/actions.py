"""Actions on the host: checked, drawn at random, and put in a Gymnasium env's terms."""

from typing import Any

import numpy as np
from gymnasium import Env, spaces

from rlwm.core.errors import InputError
from rlwm.core.types import Action, Array, EnvSpec


def checked_actions(actions: Array, count: int, spec: EnvSpec) -> Array:
    """One valid action for each of `count` envs. Continuous ones are clipped to their bounds."""
    actions = np.asarray(actions)
    if spec.action_kind == "continuous":
        shape = (count, spec.action_count)
        if actions.shape != shape or actions.dtype.kind not in "iuf" or np.isnan(actions).any():
            raise InputError(
                f"Expected numbers of shape {shape} as actions, got {actions.tolist()}."
            )
        return actions.astype(np.float32).clip(*spec.action_range)
    well_formed = actions.shape == (count,) and actions.dtype.kind in "iu"
    if not well_formed or actions.min() < 0 or actions.max() >= spec.action_count:
        raise InputError(
            f"Expected {count} whole numbers from 0 to {spec.action_count - 1} as actions, "
            f"got {actions.tolist()}."
        )
    return actions.astype(np.int32)


def uniform_actions(spec: EnvSpec, noise: Array) -> Array:
    """Random play, from uniform `noise` [..., A]."""
    if spec.action_kind == "discrete":
        return noise.argmax(-1).astype(np.int32)
    low, high = spec.action_range
    return (low + noise * (high - low)).astype(np.float32).clip(low, high)


def action_space(spec: EnvSpec) -> spaces.Space[Any]:
    if spec.action_kind == "discrete":
        return spaces.Discrete(spec.action_count)
    low, high = spec.action_range
    return spaces.Box(low, high)


class ActionConverter:
    """Describes a Gymnasium env's actions, and turns ours into them."""

    def __init__(self, env: Env[Any, Any], name: str) -> None:
        space = env.action_space
        self.bounds: tuple[tuple[float, float], ...] = ()
        if isinstance(space, spaces.Discrete):
            count = int(space.n)
        elif isinstance(space, spaces.Box) and space.dtype.kind == "f":
            if not space.is_bounded() or (space.low == space.high).any():
                raise InputError(
                    f"env.id: the actions of {name} need finite bounds. Give its action space "
                    "a low and a greater high for every number."
                )
            lows, highs = space.low.ravel().tolist(), space.high.ravel().tolist()
            self.bounds, count = tuple(zip(lows, highs, strict=True)), len(lows)
        else:
            raise InputError(
                f"env.id: the actions of {name} are {space}, but rlwm needs a Discrete space or "
                "a Box of floats. Register a version that is wrapped in "
                "gymnasium.wrappers.TransformAction."
            )
        self._space = space
        names: list[str] = getattr(env.unwrapped, "get_action_meanings", list)()
        self.names = tuple(names if len(names) == count else map(str, range(count)))

    def __call__(self, action: Action) -> Any:
        if isinstance(self._space, spaces.Discrete):
            return int(self._space.start + action)
        # A bound that was rounded to float32 may lie just outside the env's own.
        shaped = np.array(action, self._space.dtype).reshape(self._space.shape)
        return shaped.clip(self._space.low, self._space.high)
