"""The games on which settings are chosen, and the score by which variants are compared."""

import itertools
import statistics
from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np

from rlwm.evaluation.references import human_normalized
from rlwm.evaluation.statistics import Estimate, Floats, Scores, bootstrap

TUNING_GAMES = frozenset(
    {
        *("boxing", "breakout", "freeway", "krull", "kung_fu_master", "ms_pacman", "pong"),
        *("seaquest", "riverraid", "time_pilot", "zaxxon", "enduro", "robotank"),
        *("wizard_of_wor", "tutankham", "phoenix"),
    }
)
GAMES_TO_JUDGE = 6  # On fewer, a variant that is behind may just be unlucky.

Variant = TypeVar("Variant", bound=Hashable)
RawScores = Mapping[tuple[str, int], float]
"""One variant's scores, by game and seed."""


def tuning_score(normalized: Floats) -> Floats:
    """The geometric mean of `normalized` [..., G] + 0.05, each first held within 0 and 2."""
    return np.exp(np.log(normalized.clip(0, 2) + 0.05).mean(-1))


def tuning_estimate(scores: Scores, resamples: int) -> Estimate:
    """The tuning score of the games' mean normalised scores, with its interval."""
    values, sizes = np.concatenate(scores), np.array([len(runs) for runs in scores])

    def statistic(weights: Floats) -> Floats:
        means = np.add.reduceat(weights * values, np.cumsum(sizes) - sizes, axis=1)
        return tuning_score(means)[:, None]

    return bootstrap(statistic, sizes, resamples)[0]


def plainly_behind(scores: Mapping[Variant, RawScores], share: float) -> set[Variant]:
    """Variants whose tuning score is under `share` of another's, on the runs that both have."""
    behind = set()
    for ours, theirs in itertools.permutations(scores, 2):
        shared = scores[ours].keys() & scores[theirs].keys()
        if len({game for game, _ in shared}) >= GAMES_TO_JUDGE:
            own, other = (_of_runs({k: scores[v][k] for k in shared}) for v in (ours, theirs))
            if own < share * other:
                behind.add(ours)
    return behind


def _of_runs(scores: RawScores) -> float:
    means = [
        human_normalized(game, statistics.fmean(scores[run] for run in runs))
        for game, runs in itertools.groupby(sorted(scores), key=lambda run: run[0])
    ]
    return float(tuning_score(np.array(means)))
