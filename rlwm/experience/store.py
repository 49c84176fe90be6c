"""All real experience of a run, in memory, with its frames kept compressed."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rlwm.core.types import Array
from rlwm.experience.config import ExperienceConfig
from rlwm.experience.pieces import ROW, Piece
from rlwm.experience.split import Part, parts


class History(NamedTuple):
    """What it takes to bring an env back to where it stopped."""

    seeded_at: int  # steps that it had taken when it was last seeded
    actions: Array  # [N] taken since then
    frame: Array  # the last that it showed


class Store:
    """Frames are numbered in order of arrival, and linked to their neighbours in the episode."""

    def __init__(self, config: ExperienceConfig) -> None:
        self._config = config
        self.pieces: list[Piece] = []
        self.starts = np.zeros(1, np.int64)  # Piece p holds frames starts[p] to starts[p + 1].
        self.rows = np.zeros(0, ROW)
        self.env = np.zeros(0, np.int32)
        self.part = np.zeros(0, np.int8)
        # A frame with no neighbour on one side links to itself.
        self.previous = np.zeros(0, np.int64)
        self.following = np.zeros(0, np.int64)
        self.newest: dict[int, int] = {}  # by env
        self._lengths: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def steps(self) -> int:
        return int(np.count_nonzero(~self.rows["is_first"]))

    @property
    def rewarded_steps(self) -> int:
        return int(np.count_nonzero(self.rows["reward"]))

    def add(self, pieces: Iterable[Piece]) -> None:
        pieces, old_size = list(pieces), len(self)
        sizes = [len(piece.rows) for piece in pieces]
        numbers = np.arange(old_size, old_size + sum(sizes))
        self.rows = np.concatenate([self.rows, *(piece.rows for piece in pieces)])
        self.env = np.append(self.env, np.repeat([piece.env for piece in pieces], sizes))
        self.part = np.append(self.part, np.zeros(len(numbers), np.int8))
        self.previous = np.append(self.previous, numbers - 1)
        self.following = np.append(self.following, numbers)
        self.starts = np.append(self.starts, old_size + np.cumsum(sizes))
        self.pieces += pieces
        for piece, start in zip(pieces, self.starts[-len(pieces) - 1 : -1].tolist(), strict=True):
            self._join_to_its_env(piece, start)
        first = self.rows["is_first"][old_size:]
        self.previous[numbers[first]] = numbers[first]
        self.following[self.previous[numbers[~first]]] = numbers[~first]

    def frames(self, numbers: Array) -> Array:
        """The frames with these numbers, [*numbers.shape, H, W, C]."""
        frames = np.empty((*numbers.shape, *self.pieces[0].frame_shape), np.uint8)
        homes = np.searchsorted(self.starts, numbers, side="right") - 1
        for home in np.unique(homes):
            inside = homes == home
            frames[inside] = self.pieces[home].frames()[numbers[inside] - self.starts[home]]
        return frames

    def runs(self, first_piece: int = 0) -> Iterator[tuple[int, Array]]:
        """Runs of frames within one episode and one part, each with its first frame's number."""
        for piece, start in zip(self.pieces[first_piece:], self.starts[first_piece:], strict=False):
            frames, part = piece.frames(), self.part[start : start + len(piece.rows)]
            cuts = 1 + np.flatnonzero(piece.rows["is_first"][1:] | (part[1:] != part[:-1]))
            for begin, end in itertools.pairwise([0, *cuts, len(frames)]):
                yield int(start + begin), frames[begin:end]

    def history(self, env: int) -> History:
        rows = self.rows[self.env == env]
        is_step, seeded = ~rows["is_first"], np.flatnonzero(rows["seeded"])[-1]
        return History(
            seeded_at=int(is_step[:seeded].sum()),
            actions=rows["action"][seeded:][is_step[seeded:]],
            frame=self.frames(np.array([self.newest[env]]))[0],
        )

    def episode_scores(self, since: int = 0) -> list[float]:
        """The raw scores of the episodes that ended at frame number `since` or later."""
        scores = []
        for env in self.newest:
            numbers = np.flatnonzero(self.env == env)
            rows = self.rows[numbers]
            episode = np.cumsum(rows["is_first"]) - 1
            ended = (rows["terminated"] | rows["truncated"]) & (numbers >= since)
            scores += np.bincount(episode, rows["reward"])[episode[ended]].tolist()
        return scores

    def _join_to_its_env(self, piece: Piece, start: int) -> None:
        size, length = len(piece.rows), self._lengths.get(piece.env, 0)
        self.part[start : start + size] = parts(self._config, piece.env, length + np.arange(size))
        if piece.env in self.newest:
            self.previous[start] = last = self.newest[piece.env]
            if piece.rows["seeded"][0]:  # The env could not be restored, and began anew.
                self.rows["truncated"][last] = not self.rows["is_first"][last]
        self.newest[piece.env], self._lengths[piece.env] = start + size - 1, length + size


class TrainingFootage:
    """The training part of a store, as `WorldModel.prepare` sees it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __len__(self) -> int:
        return int(np.count_nonzero(self._store.part == Part.TRAINING))

    def clips(self) -> Iterator[tuple[Array, Array]]:
        for start, frames in self._store.runs():
            if self._store.part[start] == Part.TRAINING:
                yield frames, self._store.rows["action"][start : start + len(frames)]
