"""Copies of any Gymnasium env with image observations and discrete actions."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

import rlwm.envs.catch  # noqa: F401 (registers the game)
from rlwm.core.errors import InputError, RunError
from rlwm.core.types import Array, EnvSpec, Step
from rlwm.envs.actions import checked_actions
from rlwm.envs.config import EnvConfig
from rlwm.envs.games import canonical_game
from rlwm.envs.images import ImageConverter


class GymnasiumBatch:
    def __init__(self, config: EnvConfig, count: int) -> None:
        self._config = config
        self._envs = [_make(config) for _ in range(count)]
        first = self._envs[0]
        self._to_frame = ImageConverter(first.observation_space, config)
        if not isinstance(first.action_space, gymnasium.spaces.Discrete):
            raise InputError(
                f"env.id: the actions of {config.id} are a {type(first.action_space).__name__}, "
                "but rlwm needs a Discrete space. Register a version that is wrapped in "
                "gymnasium.wrappers.DiscretizeAction."
            )
        self._first_action = int(first.action_space.start)
        numbers = [str(number) for number in range(first.action_space.n)]
        names = getattr(first.unwrapped, "get_action_meanings", lambda: numbers)()
        self.spec = EnvSpec(
            self._to_frame.shape, tuple(names if len(names) == len(numbers) else numbers)
        )
        self._lives = [0] * count

    def reset(self, seeds: Sequence[int]) -> Array:
        return np.stack([self._restart(index, int(seed)) for index, seed in enumerate(seeds)])

    def step(self, actions: Array) -> Step:
        actions = checked_actions(actions, len(self._envs), self.spec)
        steps = [self._step_one(index, action) for index, action in enumerate(actions.tolist())]
        return Step(*map(np.array, zip(*steps, strict=True)))

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _restart(self, index: int, seed: int | None = None) -> Array:
        image, info = self._envs[index].reset(seed=seed)
        self._lives[index] = info.get("lives", 0)
        return self._to_frame(image)

    def _step_one(self, index: int, action: int) -> tuple[Any, ...]:
        env = self._envs[index]
        image, reward, terminated, truncated, info = env.step(self._first_action + action)
        if not math.isfinite(reward):
            raise RunError(f"{self._config.id} gave a reward of {reward}. Rewards must be finite.")
        frame, lives = self._to_frame(image), info.get("lives", 0)
        life_lost, self._lives[index] = lives < self._lives[index], lives
        return (
            self._restart(index) if terminated or truncated else frame,
            np.float32(float(reward)),
            bool(terminated),
            bool(truncated and not terminated),
            life_lost,
            frame,
        )


def _make(config: EnvConfig) -> gymnasium.Env[Any, Any]:
    name = config.label
    if name.startswith("ALE/") or "NoFrameskip-" in name:
        raise InputError(f"env.id: {name} is an Atari game. Set env.game={canonical_game(name)}.")
    arguments: dict[str, Any] = config.kwargs
    try:
        env = gymnasium.make(name, **arguments)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(
            f"env.id: cannot make {name!r}: {error} "
            "If a package registers it on import, write module:Id-v0."
        ) from error
    except (TypeError, ValueError) as error:
        raise InputError(f"env.kwargs: {name} does not accept them: {error}") from error
    return gymnasium.wrappers.TimeLimit(env, config.max_episode_frames)
