"""Tic-tac-toe against an opponent who moves at random."""

from typing import Any

import gymnasium
import numpy as np

from rlwm.core.types import Array

AGENT, EMPTY, OPPONENT = 1, 0, -1
_SQUARES = np.arange(9).reshape(3, 3)
LINES = np.array([*_SQUARES, *_SQUARES.T, _SQUARES.diagonal(), _SQUARES[::-1].diagonal()])


class TicTacToe(gymnasium.Env[Array, np.int64]):
    """Observations and actions number the squares row by row. The opponent opens half the games.

    A win pays 1, a loss -1 and a draw 0. Choosing a taken square changes nothing.
    """

    def __init__(self) -> None:
        self.observation_space = gymnasium.spaces.Box(OPPONENT, AGENT, (9,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(9)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self._board = np.full(9, EMPTY, np.float32)
        if self.np_random.random() < 0.5:
            self._board[self.np_random.integers(9)] = OPPONENT
        return self._board.copy(), {}

    def step(self, action: np.int64) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        board, winner = self._board, EMPTY
        if board[action] == EMPTY:
            winner = self._mark(int(action), AGENT)
            if not winner and len(free := np.flatnonzero(board == EMPTY)):
                winner = self._mark(free[self.np_random.integers(len(free))], OPPONENT)
        return board.copy(), float(winner), bool(winner or board.all()), False, {}

    def _mark(self, square: int, player: int) -> int:
        """Returns the player if that wins, and otherwise `EMPTY`."""
        self._board[square] = player
        return player if 3 * player in self._board[LINES].sum(1) else EMPTY


# The limit stops a player who keeps choosing a taken square.
gymnasium.register("rlwm/TicTacToe-v0", f"{__name__}:TicTacToe", max_episode_steps=20)
