"""Drives an agent in the real game, one host step at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from rlwm.core.protocols import Actor, Observer
from rlwm.core.runtime import PerEncoding
from rlwm.core.types import Action, Array, Decision, EnvSpec, State, Tensor, Windows
from rlwm.replay.replay import observed_state


class Sight(NamedTuple):
    """A frame that one game showed, and the action that led to it."""

    frame: Array
    action: Action = 0
    is_first: bool = False


class Player:
    """Plays in `size` rows, of which any may be idle.

    The networks always run on all rows. A matrix product rounds differently at another batch
    size, so this is what makes a game's course independent of how many others run beside it.
    """

    def __init__(self, observer: Observer, agent: Actor, spec: EnvSpec, size: int) -> None:
        self.observer, self.agent, self.spec, self.size = observer, agent, spec, size
        self._advance = PerEncoding(observer, self._observe_and_act)
        self._act = PerEncoding(observer, self._act_on, xla=False)  # These two run too seldom.
        self._recall = PerEncoding(observer, self._recalled, xla=False)
        self.forget()

    def forget(self) -> None:
        """Call this after the encoding has changed. Every row must then start an episode."""
        self.state = self.observer.initial_state(self.size)
        self._encodings: dict[int, Array] = {}

    def recall(self, contexts: Windows) -> None:
        """Pick up games under way, from the `observer.context` frames that each row saw last."""
        self.state = self._recall(contexts)
        self._encodings = dict(enumerate(contexts.encoding[:, -1]))

    def branch_from(self, other: "Player", row: int) -> None:
        """Take up, in every row, the game in one of `other`'s."""
        self.state = tf.nest.map_structure(lambda x: tf.gather(x, [row] * self.size), other.state)
        self._encodings = dict.fromkeys(range(self.size), other._encodings[row])

    def decide(self, noise: Array, temperature: float) -> tuple[Tensor, Decision]:
        """The features and the actions of the present state, from uniform `noise` [size, A]."""
        features, decision = self._act(self.state, noise, np.array(temperature, np.float32))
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
        actions, is_first = self.spec.blank_actions(self.size), np.ones(self.size, bool)
        for row, sight in sights.items():
            encodings[row], actions[row], is_first[row] = encoded[row], sight.action, sight.is_first
        state, features, decision = self._advance(
            self.state, encodings, actions, is_first, noise, np.array(temperature, np.float32)
        )
        if keep:
            self.state, self._encodings = state, encoded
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
