"""Turns real play into stored pieces, and into a trajectory that an agent can learn from."""

from collections.abc import Sequence

import numpy as np

from rlwm.core.types import Action, Array, EnvSpec, Step, Trajectory
from rlwm.evaluation.player import Sight
from rlwm.loop.workers import Decisions, Played
from rlwm.replay.replay import Signals
from rlwm.replay.shards import into_pieces, row_dtype


class Recording:
    """One env's play, as it happens."""

    def __init__(self, env: int, spec: EnvSpec) -> None:
        self._env, self._row_dtype = env, row_dtype(spec)
        self._rows: list[tuple[object, ...]] = []
        self._frames: list[Array] = []
        self._features: list[Array] = []
        self._log_probs: list[float] = []
        self.final_features: dict[int, Array] = {}

    def add_opening(self, frame: Array, *, seeded: bool = True) -> Sight:
        self._rows.append((0, 0.0, False, False, False, True, seeded))
        self._frames.append(frame)
        return Sight(frame, is_first=True)

    def add_step(self, action: Action, step: Step) -> Sight:
        """`step` is this env's row of a batch. Returns what to act on next."""
        flags = (step.terminated, step.truncated, step.life_lost)
        self._rows.append((action, step.reward, *flags, False, False))
        self._frames.append(step.final_observation)
        if step.terminated or step.truncated:
            return self.add_opening(step.observation, seeded=False)
        return Sight(step.observation, action)

    def add_decision(self, features: Array, log_prob: float) -> None:
        self._features.append(features)
        self._log_probs.append(log_prob)

    def overrule(self, log_prob: float) -> None:
        """The last decision gave way to an action that had this chance."""
        if self._log_probs:
            self._log_probs[-1] = log_prob

    def finish(self) -> Played:
        pieces = into_pieces(self._env, np.array(self._rows, self._row_dtype), self._frames)
        if not self._features:
            return Played(pieces, None)
        log_prob = np.array(self._log_probs[:-1], np.float32)
        return Played(pieces, Decisions(np.stack(self._features), log_prob, self.final_features))


def real_trajectory(plays: Sequence[Played], signals: Signals) -> Trajectory:
    streams = [np.concatenate([piece.rows for piece in play.pieces]) for play in plays]
    rows = np.stack([stream[~stream["is_first"]] for stream in streams], 1)
    decisions = [play.decisions for play in plays if play.decisions is not None]
    features = np.stack([each.features for each in decisions], 1)
    finals = [decisions[env].final_features[t] for t, env in np.argwhere(rows["truncated"])]
    return Trajectory(
        features=features,
        action=rows["action"].copy(),
        log_prob=np.stack([each.log_prob for each in decisions], 1),
        reward=signals.reward(rows),
        continuation=signals.continuation(rows),
        truncated=rows["truncated"].copy(),
        final_features=np.stack(finals) if finals else features[0, :0],
        dreamed=False,
    )
