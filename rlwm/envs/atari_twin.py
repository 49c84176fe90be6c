"""An Atari game that can be copied, which the vector emulator's games cannot."""

import contextlib
from collections.abc import Iterable

import cv2
import numpy as np
from ale_py import Action, ALEInterface, LoggerMode, roms

from rlwm.core.types import Array, Step
from rlwm.envs.atari import AtariEnv
from rlwm.envs.config import EnvConfig
from rlwm.envs.twins import Copy


class AtariTwin:
    """Shows the same frames as `AtariEnv` does for the same seed and actions."""

    def __init__(self, config: EnvConfig) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self._config, self._game = config, ALEInterface()
        self._spare = ALEInterface()  # Every copy is restored into it for each of its steps.

    def reset(self, seed: int) -> Array:
        config, game = self._config, self._game
        with contextlib.closing(AtariEnv(config, 1, threads=1)) as original:
            original.reset([seed])
            self._shape, idle_frames = original.spec.observation_shape, original.opening_frames[0]
        self._load(game, seed, config.sticky_actions)
        self._load(self._spare, seed, sticky_actions=0)
        full = config.full_action_space
        self._actions = game.getLegalActionSet() if full else game.getMinimalActionSet()
        fires = config.fire_on_reset and Action.FIRE in self._actions
        for frame in range(idle_frames):
            game.act(Action.FIRE if fires and frame == 0 else Action.NOOP)
        self._held = 0
        return self._frame([self._screen(game)])

    def follow(self, action: int) -> Array:
        self._held = action
        return self._play(self._game, [action] * self._config.frame_skip).observation

    def copy(self, rng: np.random.Generator) -> Copy:
        state, held = self._game.cloneState(), self._held

        def step(action: int) -> Step:
            nonlocal state, held
            # A saved state lacks the action that is stuck, so stickiness is played out here.
            sticks = rng.random(self._config.frame_skip) < self._config.sticky_actions
            presses = np.where(np.logical_and.accumulate(sticks), held, action).tolist()
            self._spare.restoreState(state)
            result = self._play(self._spare, presses)
            state, held = self._spare.cloneState(), presses[-1]
            return result

        return step

    def close(self) -> None:
        """An emulator holds nothing but memory."""

    def _load(self, game: ALEInterface, seed: int, sticky_actions: float) -> None:
        game.setInt("random_seed", seed)
        game.setFloat("repeat_action_probability", sticky_actions)
        game.loadROM(str(roms.get_rom_path(self._config.label)))
        game.reset_game()

    def _play(self, game: ALEInterface, presses: list[int]) -> Step:
        lives, reward, screens = game.lives(), 0, []
        for frames_left, press in zip(range(len(presses), 0, -1), presses, strict=True):
            reward += game.act(self._actions[press])
            if frames_left <= 1 + self._config.max_pool:
                screens.append(self._screen(game))
        frame = self._frame(screens)
        return Step._make((frame, reward, game.game_over(), False, game.lives() < lives, frame))

    def _screen(self, game: ALEInterface) -> Array:
        return game.getScreenGrayscale() if self._config.color == "gray" else game.getScreenRGB()

    def _frame(self, screens: Iterable[Array]) -> Array:
        pooled, size = np.max(list(screens), 0), self._shape[1::-1]
        return cv2.resize(pooled, size, interpolation=cv2.INTER_AREA).reshape(self._shape)
