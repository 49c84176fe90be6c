"""A twin follows a real episode move by move, so that the real game can be copied at any point."""

import copy
from collections.abc import Callable
from typing import Protocol

import numpy as np

from rlwm.core.errors import InputError
from rlwm.core.types import Array, Step
from rlwm.envs.config import EnvConfig
from rlwm.envs.gymnasium_batch import GymnasiumGame

Copy = Callable[[int], Step]
"""Plays an action in one copy of a game, and gives one row of a step. It never restarts."""


class Twin(Protocol):
    def reset(self, seed: int) -> Array:
        """The first frame of the episode that a batch env starts from this seed."""

    def follow(self, action: int) -> Array:
        """The frame that the action leads to."""

    def copy(self, rng: np.random.Generator) -> Copy:
        """Its luck comes from `rng`, so that it cannot foresee the real game's."""

    def close(self) -> None: ...


def make_twin(config: EnvConfig) -> Twin:
    if config.game is None:
        return GymnasiumTwin(config)
    from rlwm.envs.atari_twin import AtariTwin

    return AtariTwin(config)


class GymnasiumTwin:
    def __init__(self, config: EnvConfig) -> None:
        self._game, self._name = GymnasiumGame(config), config.label

    def reset(self, seed: int) -> Array:
        return self._game.reset(seed)

    def follow(self, action: int) -> Array:
        """It plays on in a copy, so that an env whose copies lose their state is found out."""
        self._game = self._copied()
        try:
            return self._game.step(action).observation
        except Exception as error:
            raise self._refusal(error) from error

    def copy(self, rng: np.random.Generator) -> Copy:
        game = self._copied()
        game.env.unwrapped.np_random = rng
        return game.step

    def close(self) -> None:
        self._game.env.close()

    def _copied(self) -> GymnasiumGame:
        try:
            return copy.deepcopy(self._game)
        except (TypeError, copy.Error) as error:
            raise self._refusal(error) from error

    def _refusal(self, error: Exception) -> InputError:
        return InputError(
            f"{self._name} does not survive copy.deepcopy ({error}), so the planner cannot use "
            "the emulator. Plan in the model."
        )
