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
_UNREAD_SEED = np.zeros(2, np.int32)


class Lookahead:
    """The model's state must be its features, a table of blobs. Shapes: B tables, M moves."""

    def __init__(self, model: WorldModel, action_names: tuple[str, ...], steps: int) -> None:
        self._model, self._steps = model, steps
        self._held, self._move_of = np.unique(moves(action_names), return_inverse=True)
        self._futures = CompiledFunction(model, self._imagined)

    def advantages(self, tables: Array, value: Callable[[Array], Array]) -> Array:
        """[B, A]: the mean `value` along each action's move, less that of all moves.

        Dreamed rewards are not added. What would pay them never vanishes, so the value holds them.
        """
        last_rows = np.tile(np.arange(MAX_BLOBS, tables.shape[1]), (len(tables), 1))
        rows = np.arange(len(tables))[:, None], np.hstack([nearest_movers(tables), last_rows])
        moved = self._futures(tables[rows]).numpy()
        futures = np.tile(tables, (len(moved), len(self._held), 1, 1, 1))
        futures[:, :, *rows] = moved.reshape(*futures.shape[:3], *moved.shape[2:])
        # The last action's tile would favour a move for the states in which it was played.
        futures[..., FACTS_ROW, ACTION] = tables[:, FACTS_ROW, ACTION]
        values = value(futures.reshape(-1, *tables.shape[1:])).reshape(futures.shape[:3]).mean(0)
        return (values - values.mean(0))[self._move_of].T

    def _imagined(self, tables: Tensor) -> Tensor:
        """[steps / 2, M * B, ...]: the last state, and every second one before it."""
        states = [tf.tile(tables, [len(self._held), 1, 1])]
        action = tf.constant(np.repeat(self._held, tables.shape[0]))
        for _ in range(self._steps):
            states.append(self._model.imagine(states[-1], action, _UNREAD_SEED).state)
        return tf.stack(states[:0:-2])


def nearest_movers(tables: Array) -> Array:
    """Each table's rows to move: the player's, moving ones by distance, still ones, empty ones."""
    rows, facts = tables[:, :MAX_BLOBS].astype(np.int16), tables[:, FACTS_ROW, :, None]
    rank = np.abs(rows[..., blobs.LEFT] - facts[:, blobs.FOCUS_X])
    rank += np.abs(rows[..., blobs.TOP] - facts[:, blobs.FOCUS_Y])
    rank[rows[..., blobs.REST] == blobs.LONG_REST] = 1000
    rank[np.arange(MAX_BLOBS) >= facts[:, blobs.BLOB_COUNT]] = 2000
    rank[:, 0] = -1
    return np.argsort(rank, kind="stable")[:, :_MOVED_BLOBS]
