"""Windows of encoded experience, for fitting models and starting dreams."""

from dataclasses import dataclass

import numpy as np

from rlwm.core.protocols import Observer
from rlwm.core.types import Array, Windows
from rlwm.experience.split import Part
from rlwm.experience.store import Store


@dataclass(frozen=True)
class Signals:
    """How what happened in the game becomes what models and agents learn from."""

    clip_rewards: bool
    life_loss_ends_episode: bool

    def reward(self, rows: Array) -> Array:
        return np.clip(rows["reward"], -1, 1) if self.clip_rewards else rows["reward"].copy()

    def continuation(self, rows: Array) -> Array:
        ends = rows["terminated"] | (rows["life_lost"] & self.life_loss_ends_episode)
        return (~ends).astype(np.float32)


class WindowSource:
    """A store seen through one observer. A window is named by the last frame of its context."""

    def __init__(self, store: Store, observer: Observer, signals: Signals) -> None:
        self.store, self.signals, self._observer = store, signals, observer
        self._version: int | None = None
        self._encoded_pieces = 0
        self._encodings = np.zeros(0)

    def anchors(self, part: Part, targets: int = 1) -> Array:
        """The frames whose context, and next `targets` frames, lie in `part` and one episode."""
        store = self.store
        inside, numbers = store.part == part, np.arange(len(store))
        usable, earlier, later = inside & ~store.rows["terminated"], numbers, numbers
        for _ in range(self._observer.context - 1):
            earlier = store.previous[earlier]
            usable &= inside[earlier]
        for _ in range(targets):
            usable &= (store.following[later] != later) & inside[store.following[later]]
            later = store.following[later]
        return np.flatnonzero(usable)

    def frame_numbers(self, anchors: Array, targets: int) -> tuple[Array, Array]:
        """The frames of each window, [B, context + targets], and which of them are valid."""
        store, columns = self.store, [anchors]
        for _ in range(self._observer.context - 1):
            columns.insert(0, store.previous[columns[0]])
        valid = [np.ones(len(anchors), bool)] * len(columns)
        for _ in range(targets):
            last, following = columns[-1], store.following[columns[-1]]
            valid.append((following != last) & (store.part[following] == store.part[last]))
            columns.append(np.where(valid[-1], following, last))
        return np.stack(columns, 1), np.stack(valid, 1)

    def windows(self, anchors: Array, targets: int) -> Windows:
        """With no targets, a window is the context that a dream starts from."""
        numbers, valid = self.frame_numbers(anchors, targets)
        rows = self.store.rows[numbers]
        return Windows(
            encoding=self.encodings()[numbers],
            action=rows["action"].copy(),
            reward=self.signals.reward(rows),
            continuation=self.signals.continuation(rows),
            is_first=rows["is_first"].copy(),
            valid=valid,
        )

    def encodings(self) -> Array:
        """Of every frame. Only new frames are encoded, unless the encoding has changed."""
        store, observer = self.store, self._observer
        if self._version != observer.encoding_version:
            self._version, self._encoded_pieces = observer.encoding_version, 0
        for start, frames in store.runs(self._encoded_pieces):
            before = store.previous[start]
            encoded = observer.encode(frames, None if before == start else self._encodings[before])
            if start == 0:
                self._encodings = np.empty((len(store), *encoded.shape[1:]), encoded.dtype)
            elif len(self._encodings) < len(store):
                # In place, so that growing never holds two copies. No view of it is kept.
                self._encodings.resize((len(store), *encoded.shape[1:]), refcheck=False)
            self._encodings[start : start + len(frames)] = encoded
        self._encoded_pieces = len(store.pieces)
        return self._encodings
