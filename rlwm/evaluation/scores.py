"""The result of an evaluation, with all that is needed to repeat it."""

import dataclasses
import statistics
from typing import Any, NamedTuple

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

    @property
    def mean(self) -> float:
        return statistics.fmean(self.scores)

    @property
    def human_normalized(self) -> float | None:
        """0 is random play and 1 the human reference. None if the game has no reference."""
        return human_normalized(self.game, self.mean)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {
            "mean": self.mean,
            "human_normalized": self.human_normalized,
        }
