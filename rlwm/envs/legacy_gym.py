"""Envs of the old `gym` package, behind Gymnasium's API. rlwm does not install that package."""

import contextlib
import importlib
import inspect
import io
from typing import Any

import gymnasium
from gymnasium import spaces

from rlwm.core.errors import InputError

LEGACY_PREFIX = "gym:"


def make_legacy(name: str, **arguments: Any) -> gymnasium.Env[Any, Any]:
    """`name` is `gym:Id-v0` or `gym:module:Id-v0`."""
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # It prints that it is unmaintained.
            gym = importlib.import_module("gym")
    except ImportError as error:
        raise InputError(
            f"env.id: {name} needs the old gym package ({error}). Run `pip install gym`."
        ) from error
    if hasattr(gym.wrappers, "env_checker"):
        arguments["disable_env_checker"] = True  # It fails under NumPy 2.
    try:
        return LegacyEnv(gym.make(name.removeprefix(LEGACY_PREFIX), **arguments))
    except (gym.error.Error, ImportError) as error:
        raise InputError(
            f"env.id: gym cannot make {name!r}: {error} "
            f"If a package registers it on import, write {LEGACY_PREFIX}module:Id-v0."
        ) from error


class LegacyEnv(gymnasium.Env[Any, Any]):
    """Takes both of gym's APIs: `seed()` and one `done` flag, or Gymnasium's since gym 0.26."""

    def __init__(self, env: Any) -> None:
        self._env = env
        self.observation_space = converted_space(env.observation_space)
        self.action_space = converted_space(env.action_space)
        self._seeds_at_reset = "seed" in inspect.signature(env.unwrapped.reset).parameters

    def get_action_meanings(self) -> list[str]:
        return getattr(self._env.unwrapped, "get_action_meanings", list)()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if self._seeds_at_reset:
            result = self._env.reset(seed=seed)
        else:
            if seed is not None and hasattr(self._env.unwrapped, "seed"):
                self._env.unwrapped.seed(seed)
            result = self._env.reset()
        has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
        return result if has_info else (result, {})

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        result = self._env.step(action)
        if len(result) == 5:
            return result
        observation, reward, done, info = result
        truncated = bool(done and info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info

    def close(self) -> None:
        self._env.close()


def converted_space(space: Any) -> spaces.Space[Any]:
    """Gymnasium's counterpart of one of gym's spaces."""
    match type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high, space.shape, space.dtype)
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(space.nvec)
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "Tuple":
            return spaces.Tuple(map(converted_space, space.spaces))
        case "Dict":
            return spaces.Dict({key: converted_space(part) for key, part in space.spaces.items()})
    raise InputError(
        f"env.id: gym's {type(space).__name__} space cannot be adapted. Wrap the env so that it "
        "uses Box, Discrete, MultiDiscrete, MultiBinary, Tuple and Dict spaces only."
    )
