"""Copies of any Gymnasium env."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np

import rlwm.envs.catch
import rlwm.envs.tic_tac_toe  # noqa: F401 (each registers its game)
from rlwm.core.errors import InputError, RunError
from rlwm.core.types import Action, Array, EnvSpec, Step
from rlwm.envs.actions import ActionConverter, checked_actions
from rlwm.envs.config import EnvConfig
from rlwm.envs.games import canonical_game
from rlwm.envs.images import ImageConverter, is_image
from rlwm.envs.legacy_gym import LEGACY_PREFIX, make_legacy
from rlwm.envs.vectors import VectorConverter


class GymnasiumGame:
    """One env, in rlwm's terms. It never restarts by itself."""

    def __init__(self, config: EnvConfig) -> None:
        self.env, self._name, self._lives = _make(config), config.label, 0
        space = self.env.observation_space
        self._to_frame = (
            ImageConverter(space, config) if is_image(space) else VectorConverter(space, config)
        )
        self._to_action = ActionConverter(self.env, config.label)
        self.spec = EnvSpec(self._to_frame.shape, self._to_action.names, self._to_action.bounds)

    def reset(self, seed: int | None = None) -> Array:
        observation, info = self.env.reset(seed=seed)
        self._lives = info.get("lives", 0)
        return self._to_frame(observation)

    def step(self, action: Action) -> Step:
        """One row of a batch's step."""
        observation, reward, terminated, truncated, info = self.env.step(self._to_action(action))
        if not math.isfinite(reward):
            raise RunError(f"{self._name} gave a reward of {reward}. Rewards must be finite.")
        frame, lives = self._to_frame(observation), info.get("lives", 0)
        life_lost, self._lives = lives < self._lives, lives
        flags = bool(terminated), bool(truncated and not terminated), life_lost
        return Step._make((frame, np.float32(float(reward)), *flags, frame))


class GymnasiumBatch:
    def __init__(self, config: EnvConfig, count: int) -> None:
        self._games = [GymnasiumGame(config) for _ in range(count)]
        self.spec = self._games[0].spec

    def reset(self, seeds: Sequence[int]) -> Array:
        pairs = zip(self._games, seeds, strict=True)
        return np.stack([game.reset(int(seed)) for game, seed in pairs])

    def step(self, actions: Array) -> Step:
        actions = checked_actions(actions, len(self._games), self.spec)
        step = Step.of_rows(map(GymnasiumGame.step, self._games, actions))
        for index in np.flatnonzero(step.ended):
            step.observation[index] = self._games[index].reset()
        return step

    def close(self) -> None:
        for game in self._games:
            game.env.close()


def _make(config: EnvConfig) -> gymnasium.Env[Any, Any]:
    name = config.label
    if name.startswith("ALE/") or "NoFrameskip-" in name:
        game = canonical_game(name.removeprefix(LEGACY_PREFIX))
        raise InputError(f"env.id: {name} is an Atari game. Set env.game={game}.")
    arguments: dict[str, Any] = config.kwargs
    try:
        env = (make_legacy if name.startswith(LEGACY_PREFIX) else gymnasium.make)(name, **arguments)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(
            f"env.id: cannot make {name!r}: {error} If a package registers it on import, write "
            f"module:Id-v0. If it is for the old gym package, put {LEGACY_PREFIX} in front."
        ) from error
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"env.kwargs: {name} does not accept them: {error}") from error
    return gymnasium.wrappers.TimeLimit(env, config.max_episode_frames)
