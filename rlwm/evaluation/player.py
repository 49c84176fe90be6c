"""Drives an agent in the real game, one host step at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from rlwm.core.protocols import Agent, Observer
from rlwm.core.runtime import PerEncoding
from rlwm.core.types import Array, Decision, State, Tensor, Windows
from rlwm.envs.simulated import observed_state


class Sight(NamedTuple):
    """A frame that one game showed, and the action that led to it."""

    frame: Array
    action: int = 0
    is_first: bool = False


class Player:
    """Plays in `size` rows, of which any may be idle.

    The networks always run on all rows. A matrix product rounds differently at another batch
    size, so this is what makes a game's course independent of how many others run beside it.
    """

    def __init__(self, observer: Observer, agent: Agent, size: int) -> None:
        self.observer, self.agent, self.size = observer, agent, size
        self._advance = PerEncoding(observer, self._observe_and_act)
        self._act = PerEncoding(observer, self._act_on, xla=False)  # These two run too seldom.
        self._recall = PerEncoding(observer, self._recalled, xla=False)
        self.forget()

    def forget(self) -> None:
        """Call this after the encoding has changed. Every row must then start an episode."""
        self._state = self.observer.initial_state(self.size)
        self._encodings: dict[int, Array] = {}

    def recall(self, contexts: Windows) -> None:
        """Pick up games under way, from the `observer.context` frames that each row saw last."""
        self._state = self._recall(contexts)
        self._encodings = dict(enumerate(contexts.encoding[:, -1]))

    def decide(self, noise: Array, temperature: float) -> tuple[Tensor, Decision]:
        """The features and the actions of the present state, from uniform `noise` [size, A]."""
        features, decision = self._act(self._state, noise, np.array(temperature, np.float32))
        return features, Decision(*map(np.asarray, decision))

    def see(
        self, sights: Mapping[int, Sight], noise: Array, temperature: float, *, keep: bool = True
    ) -> tuple[Tensor, Decision]:
        """Take in a frame for each row in `sights`, then decide. Other rows lose their game.

        Without `keep` it is only a look: the player stays where it was.
        """
        encoded = {
            row: self.observer.encode(frame[None], None if is_first else self._encodings[row])[0]
            for row, (frame, _, is_first) in sights.items()
        }
        example = next(iter(encoded.values()))
        encodings = np.zeros((self.size, *example.shape), example.dtype)
        actions, is_first = np.zeros(self.size, np.int32), np.ones(self.size, bool)
        for row, sight in sights.items():
            encodings[row], actions[row], is_first[row] = encoded[row], sight.action, sight.is_first
        state, features, decision = self._advance(
            self._state, encodings, actions, is_first, noise, np.array(temperature, np.float32)
        )
        if keep:
            self._state, self._encodings = state, encoded
        return features, Decision(*map(np.asarray, decision))

    def _observe_and_act(
        self,
        state: State,
        encoding: Tensor,
        action: Tensor,
        is_first: Tensor,
        noise: Tensor,
        temperature: Tensor,
    ) -> tuple[State, Tensor, Decision]:
        state = self.observer.observe(state, encoding, action, is_first)
        return state, *self._act_on(state, noise, temperature)

    def _act_on(self, state: State, noise: Tensor, temperature: Tensor) -> tuple[Tensor, Decision]:
        features = self.observer.features(state)
        return features, self.agent.act(features, noise, temperature)

    def _recalled(self, contexts: Windows) -> State:
        return observed_state(self.observer, contexts)
