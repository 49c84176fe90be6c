"""The result of an evaluation, with all that is needed to repeat it."""

import dataclasses
import statistics
from typing import Any, Literal, NamedTuple

from pydantic import NonNegativeFloat, PositiveInt

from rlwm.core.settings import Settings
from rlwm.evaluation.references import human_normalized


class Episode(NamedTuple):
    score: float  # raw, over the whole game
    steps: int
    capped: bool  # stopped by the frame limit


@dataclasses.dataclass(frozen=True)
class Scores:
    game: str
    real_steps: int
    """Real steps that this run took for training."""
    borrowed_real_steps: int
    """Real steps behind the experience that an offline run took from another."""
    scores: list[float]
    """Raw whole-game scores, one for each episode."""
    episode_steps: list[int]
    capped: int
    """How many episodes the frame limit stopped."""
    agent: str
    temperature: float
    seed: int
    """The evaluation's own. Episodes depend on both seeds."""
    run_seed: int
    iteration: int
    phase: str
    """`end`, unless the checkpoint is from partway through that iteration."""
    protocol: dict[str, Any]
    planner: dict[str, Any] | None = None
    """The search's settings, if the planner played."""
    env_changes: dict[str, dict[str, Any]] | None = None
    """By key, each `env` setting that differed from training's: as `trained` and as `scored`."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @property
    def human_normalized(self) -> float | None:
        """0 is random play and 1 the human reference. None if the game has no reference."""
        is_atari = "kwargs" not in self.protocol  # Another env may be named like a game.
        return human_normalized(self.game, self.mean) if is_atari else None

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "mean": self.mean,
            "human_normalized": self.human_normalized,
        }


class Planner(Settings):
    """A search before every real step. Pass one to `Run.evaluate` as the agent."""

    simulator: Literal["model", "emulator"] = "model"
    """Where rollouts are played: in the world model, or in copies of the real game."""
    rollouts: PositiveInt = 8
    """Rollouts for each possible action, on average. Half are shared evenly, the rest by UCT.
    For `q_lambda` in the blob model, it is how many first moves are followed by every second."""
    horizon: PositiveInt = 8
    """Steps in a rollout, the first action included."""
    rollout_policy: Literal["policy", "random"] = "policy"
    """Who plays the other steps. The trained policy also values what lies past the horizon."""
    uct_weight: NonNegativeFloat = 1.0
    """The weight of the bonus for the actions that the rollout policy favours.
    At 0 there is no UCT, and all rollouts are shared evenly."""


class ScoreRequest(NamedTuple):
    episodes: int
    seed: int
    temperature: float
    max_frames: int
