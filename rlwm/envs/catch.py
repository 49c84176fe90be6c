"""Catch: a toy game that a correct loop learns in a minute."""

from typing import Any

import gymnasium
import numpy as np

from rlwm.core.types import Array

BALL, PADDLE = 255, 128


class Catch(gymnasium.Env[Array, np.int64]):
    """One ball falls down a random column. Meeting it with the one-cell paddle scores 1.

    At each step a gust blows it one column to the right with `gust_chance`, around the edge.
    """

    def __init__(self, size: int = 10, gust_chance: float = 0.0) -> None:
        if size < 3:
            raise ValueError(f"size must be at least 3, not {size}")
        if not 0 <= gust_chance <= 1:
            raise ValueError(f"gust_chance must be between 0 and 1, not {gust_chance}")
        self.size, self.gust_chance = size, gust_chance
        self.observation_space = gymnasium.spaces.Box(0, 255, (size, size, 1), np.uint8)
        self.action_space = gymnasium.spaces.Discrete(3)

    def get_action_meanings(self) -> list[str]:
        return ["NOOP", "LEFT", "RIGHT"]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._ball_row, self._ball_column = 0, int(self.np_random.integers(self.size))
        self._paddle = self.size // 2
        return self._frame(), {}

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._paddle = min(max(self._paddle + (0, -1, 1)[action], 0), self.size - 1)
        self._ball_row += 1
        if self.gust_chance and self.np_random.random() < self.gust_chance:
            self._ball_column = (self._ball_column + 1) % self.size
        landed = self._ball_row == self.size - 1
        return self._frame(), float(landed and self._paddle == self._ball_column), landed, False, {}

    def _frame(self) -> Array:
        frame = np.zeros((self.size, self.size, 1), np.uint8)
        frame[-1, self._paddle] = PADDLE
        frame[self._ball_row, self._ball_column] = BALL
        return frame


gymnasium.register("rlwm/Catch-v0", f"{__name__}:Catch")
