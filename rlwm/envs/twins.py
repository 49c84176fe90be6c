"""A twin follows a real episode move by move, so that the real game can be copied at any point."""

import contextlib
import copy
from collections.abc import Callable, Iterator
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
        with self._refusing_bad_copies():
            self._game = copy.deepcopy(self._game)
            return self._game.step(action).observation

    def copy(self, rng: np.random.Generator) -> Copy:
        with self._refusing_bad_copies():
            game = copy.deepcopy(self._game)
        game.env.unwrapped.np_random = rng
        return self._refusing_bad_copies()(game.step)

    def close(self) -> None:
        self._game.env.close()

    @contextlib.contextmanager
    def _refusing_bad_copies(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(
                f"A copy of {self._name}, made by copy.deepcopy, fails ({error!r}). "
                "So the planner cannot use the emulator: plan in the model."
            ) from error
