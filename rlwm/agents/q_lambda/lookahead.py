"""Search in the blob model: hold each move for a few steps, and value the states that it reaches.

One step changes an action's value by less than the updates' noise. Several steps change a state's
value by more, and that value has learned from every action.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from rlwm.core.protocols import WorldModel
from rlwm.core.runtime import CompiledFunction
from rlwm.core.types import Array, Tensor
from rlwm.perception import blobs
from rlwm.perception.blobs import ACTION, FACTS_ROW, MAX_BLOBS, moves

_MOVED_BLOBS = 32  # The rest stay where they are. Most rows of a table are empty or scenery.
_STRIDE = 2  # steps between the states that are valued
_AT_ONCE = 4  # tables in a call of the model, which is compiled for one size
_UNREAD_SEED = np.zeros(2, np.int32)


class Lookahead:
    """The model's state must be its features, a table of blobs. Shapes: B tables, M moves.

    `value` takes tables [B, N, ...] to [B, N]. Dreamed rewards are not added to it: what would pay
    them never vanishes, so the value holds them.
    """

    def __init__(
        self, model: WorldModel, action_names: tuple[str, ...], value: Callable[[Array], Array]
    ) -> None:
        self._model, self._value = model, value
        self._moves, self._move_of = np.unique(moves(action_names), return_inverse=True)
        self._imagine = CompiledFunction(model, self._imagined)

    def advantages(self, tables: Array, steps: int) -> Array:
        """[B, A]: the mean value along each action's move, less that of all moves."""
        values = self._valued(self._held(tables, _strides(steps)), tables).mean(1)
        return (values - values.mean(1, keepdims=True))[:, self._move_of]

    def search(self, tables: Array, prior: Array, horizon: int, width: int) -> Array:
        """[B, A]: the `prior` [B, A], plus the mean value along each action's best path.

        A path holds one move for half of the `horizon`, and a second for the rest. Only the
        `width` best first moves are followed by every second one. The others get minus infinity.
        """
        paths = self._held(tables, _strides(horizon - horizon // 2))
        values = self._valued(paths, tables)
        merits = prior + values.mean(1)[:, self._move_of]
        if horizon == 1:
            return merits
        is_of_move = self._move_of == np.arange(len(self._moves))[:, None]
        best_of_move = np.where(is_of_move, merits[:, None], -np.inf).max(-1)
        kept = np.arange(len(tables))[:, None], np.argsort(-best_of_move, kind="stable")[:, :width]
        ends = self._held(np.concatenate(paths[:, -1][kept]), [horizon // 2])
        ends = ends.reshape(len(tables), -1, *ends.shape[2:])
        onward = np.full(best_of_move.shape, -np.inf)
        onward[kept] = self._valued(ends, tables).max(-1)
        return prior + ((values.sum(1) + onward) / (values.shape[1] + 1))[:, self._move_of]

    def _held(self, tables: Array, strides: list[int]) -> Array:
        """[B, S, M, ...]: the tables after each of S `strides` of each move."""
        last_rows = np.tile(np.arange(MAX_BLOBS, tables.shape[1]), (len(tables), 1))
        rows = np.hstack([nearest_movers(tables), last_rows])
        futures = np.tile(tables[:, None, None], (1, len(strides), len(self._moves), 1, 1))
        for start in range(0, len(tables), _AT_ONCE):
            some = np.minimum(start + np.arange(_AT_ONCE), len(tables) - 1)[:, None]
            states = tables[some, rows[some[:, 0]]].repeat(len(self._moves), 0)
            for number, steps in enumerate(strides):
                states = self._imagine(states, np.int32(steps))
                by_table = states.numpy().reshape(_AT_ONCE, -1, *states.shape[1:])
                futures[some, number, :, rows[some[:, 0]]] = by_table.swapaxes(1, 2)
        return futures

    def _valued(self, futures: Array, tables: Array) -> Array:
        """[B, S, M, ...] to [B, S, M]."""
        futures = futures.reshape(len(tables), -1, *tables.shape[1:]).copy()
        # The last action's tile would favour a move for the states in which it was played.
        futures[..., FACTS_ROW, ACTION] = tables[:, None, FACTS_ROW, ACTION]
        return self._value(futures).reshape(len(tables), -1, len(self._moves))

    def _imagined(self, states: Tensor, steps: Tensor) -> Tensor:
        action = tf.constant(np.tile(self._moves, _AT_ONCE))

        def step(count: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
            return count + 1, self._model.imagine(states, action, _UNREAD_SEED).state

        return tf.while_loop(lambda count, _: count < steps, step, (0, states))[1]


def _strides(steps: int) -> list[int]:
    return [(steps - 1) % _STRIDE + 1] + [_STRIDE] * ((steps - 1) // _STRIDE)


def nearest_movers(tables: Array) -> Array:
    """Each table's rows to move: the player's, moving ones by distance, still ones, empty ones."""
    rows, facts = tables[:, :MAX_BLOBS].astype(np.int16), tables[:, FACTS_ROW, :, None]
    rank = np.abs(rows[..., blobs.LEFT] - facts[:, blobs.FOCUS_X])
    rank += np.abs(rows[..., blobs.TOP] - facts[:, blobs.FOCUS_Y])
    rank[rows[..., blobs.REST] == blobs.LONG_REST] = 1000
    rank[np.arange(MAX_BLOBS) >= facts[:, blobs.BLOB_COUNT]] = 2000
    rank[:, 0] = -1
    return np.argsort(rank, kind="stable")[:, :_MOVED_BLOBS]
