"""Aggregates over games and runs, with stratified bootstrap intervals (Agarwal et al., 2021).

`Scores` holds an array of runs for each of G games, N runs in all. The arrays may differ in
length: every game counts the same, however many runs it has.

A resample is written as weights [N] on the original runs: the share of its game's draws that
picked each run. Scores are then sorted once, and each resample costs time linear in N.
"""

import itertools
import math
import statistics
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from rlwm.evaluation.references import human_normalized

Floats = NDArray[np.float64]
Scores = Sequence[Floats]

CONFIDENCE = 0.95
_BLOCK = 200_000  # Weights held at once: few enough to stay in the processor's cache.


class Estimate(NamedTuple):
    """A figure and its interval. It has no interval if the spread between runs is unknown."""

    value: float
    low: float | None = None
    high: float | None = None


class GameScore(NamedTuple):
    """The mean of a game's runs and, given two or more, its interval and their spread."""

    mean: float
    low: float | None = None
    high: float | None = None
    sd: float | None = None


def game_score(runs: Sequence[float]) -> GameScore:
    """With Student's t interval: a bootstrap of a few runs could never reach beyond them."""
    mean, count = statistics.fmean(runs), len(runs)
    if count < 2:
        return GameScore(mean)
    sd = statistics.stdev(runs)
    margin = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * sd / math.sqrt(count)
    return GameScore(mean, mean - margin, mean + margin, sd)


@dataclass(frozen=True)
class Resamples:
    """R resamples of N runs on G games."""

    values: Floats
    """[N], or [N, T] for curves, game after game."""
    weights: Floats
    """[R, N]. Those of a game's runs sum to 1."""
    sizes: NDArray[np.int64]
    """[G] runs on each game."""

    @cached_property
    def shares(self) -> Floats:
        """[R, N] weights that sum to 1 over all runs."""
        return self.weights / len(self.sizes)

    @cached_property
    def game_means(self) -> Floats:
        """[R, G]."""
        return np.add.reduceat(self.weights * self.values, _starts(self.sizes), axis=1)


class Aggregate(NamedTuple):
    title: str
    of: Callable[[Resamples], Floats]
    """Its value in each resample, [R]."""


# An entry here is a column of the table, a panel of the figure and a key of the JSON.
AGGREGATES = {
    "mean": Aggregate("Mean", lambda runs: runs.game_means.mean(axis=1)),
    "median": Aggregate("Median", lambda runs: np.median(runs.game_means, axis=1)),
    "iqm": Aggregate("IQM", lambda runs: interquartile_mean(runs.values, runs.shares)),
    "optimality_gap": Aggregate(
        "Optimality gap", lambda runs: runs.shares @ np.maximum(1 - runs.values, 0)
    ),
}


def aggregates(scores: Scores, resamples: int) -> dict[str, Estimate]:
    """Each of `AGGREGATES`, with its interval."""

    def statistic(runs: Resamples) -> Floats:
        return np.stack([aggregate.of(runs) for aggregate in AGGREGATES.values()], axis=1)

    return dict(zip(AGGREGATES, bootstrap(statistic, scores, resamples), strict=True))


def interquartile_mean(values: Floats, shares: Floats) -> Floats:
    """The mean of the middle half of `values` [N] under each row of `shares` [R, N]. Returns [R].

    Rows sum to 1. As in `scipy.stats.trim_mean`, the quarter cut from each end is rounded down to
    a multiple of 1 / N.
    """
    order = np.argsort(values, kind="stable")
    cut = (len(values) // 4) / len(values)
    reached = np.clip(np.cumsum(shares[:, order], axis=1), cut, 1 - cut)
    return np.diff(reached, axis=1, prepend=cut) @ values[order] / (1 - 2 * cut)


def performance_profile(scores: Scores, thresholds: Floats, resamples: int) -> list[Estimate]:
    """The share of runs that score above each of `thresholds` [K]."""

    def statistic(runs: Resamples) -> Floats:
        return _weight_below(-runs.values, runs.weights, -thresholds, ties=False) / len(scores)

    return bootstrap(statistic, scores, resamples)


def probability_of_improvement(ours: Scores, theirs: Scores, resamples: int) -> Estimate:
    """The chance that a run of `ours` beats one of `theirs` on a random game. Ties count half."""

    def statistic(runs: Resamples) -> Floats:
        by_game = np.split(runs.weights, _starts(runs.sizes)[1:], axis=1)
        wins = np.zeros(len(runs.weights))
        for game, (our_runs, their_runs) in enumerate(zip(ours, theirs, strict=True)):
            our_weights, their_weights = by_game[game], by_game[len(ours) + game]
            beaten = _weight_below(their_runs, their_weights, our_runs, ties=False)
            matched = _weight_below(their_runs, their_weights, our_runs, ties=True)
            wins += (our_weights * (beaten + matched) / 2).sum(axis=1)
        return wins[:, None] / len(ours)

    return bootstrap(statistic, [*ours, *theirs], resamples)[0]


def wilson_improvement(ours: Scores, theirs: Scores) -> Estimate:
    """The probability of improvement p, with an interval that holds for a few runs of a few games.

    There a bootstrap often gives [1, 1]. With at least k runs of each method on each of G games,
    p is an average of means over n = G k independent pairs of runs. So its variance is at most
    p (1 - p) / n, however scores are distributed, and this is Wilson's interval for n trials.
    """
    p = probability_of_improvement(ours, theirs, resamples=0).value
    if (fewest := min(map(len, [*ours, *theirs]))) < 2:
        return Estimate(p)
    p = min(p, 1.0)  # Weights may sum to a little more.
    weight = float(ndtri((1 + CONFIDENCE) / 2)) ** 2 / (len(ours) * fewest)
    centre, margin = p + weight / 2, math.sqrt(weight * p * (1 - p) + weight**2 / 4)
    low, high = (centre - margin) / (1 + weight), (centre + margin) / (1 + weight)
    return Estimate(p, min(max(low, 0.0), p), max(min(high, 1.0), p))


def iqm_curve(curves: Scores, resamples: int) -> list[Estimate]:
    """The interquartile mean at each of T times, from a [runs, T] array per game.

    Whole runs are resampled, so a run's points stay together.
    """

    def statistic(runs: Resamples) -> Floats:
        return np.stack([interquartile_mean(at, runs.shares) for at in runs.values.T], axis=1)

    return bootstrap(statistic, curves, resamples)


def bootstrap(
    statistic: Callable[[Resamples], Floats], scores: Scores, resamples: int
) -> list[Estimate]:
    """The K figures of a `statistic` [R, K], with percentile intervals from redrawn runs.

    A game with one run would pass for a game with no spread, so then there are no intervals.
    The draws are fixed: the same scores always give the same intervals.
    """
    every, sizes = np.concatenate(scores), np.array([len(runs) for runs in scores])
    size_of_game, first_of_game = np.repeat(sizes, sizes), np.repeat(_starts(sizes), sizes)  # [N]
    values = statistic(Resamples(every, 1 / size_of_game[None], sizes))[0]
    if sizes.min() < 2 or not resamples:
        return [Estimate(value) for value in values.tolist()]

    rng, runs = np.random.default_rng(0), len(size_of_game)
    block = max(1, _BLOCK // runs)
    figures = []
    for done in range(0, resamples, block):
        rows = min(block, resamples - done)
        drawn = first_of_game + (rng.random((rows, runs)) * size_of_game).astype(np.int64)
        counts = np.bincount(
            (drawn + runs * np.arange(rows)[:, None]).ravel(), minlength=drawn.size
        )
        figures.append(
            statistic(Resamples(every, counts.reshape(rows, runs) / size_of_game, sizes))
        )
    tail = (1 - CONFIDENCE) / 2
    low, high = np.quantile(np.concatenate(figures), [tail, 1 - tail], axis=0)
    # Where every resample agrees, rounding alone could leave the value outside its interval.
    low, high = (
        np.where(np.isclose(end, values, 1e-12, 1e-12), values, end) for end in (low, high)
    )
    return [Estimate(*row) for row in np.stack([values, low, high], axis=1).tolist()]


def _weight_below(values: Floats, weights: Floats, limits: Floats, *, ties: bool) -> Floats:
    """The `weights` [R, N] of the `values` [N] under each of `limits` [K]. Returns [R, K]."""
    order = np.argsort(values, kind="stable")
    totals = np.zeros((len(weights), len(values) + 1))
    np.cumsum(weights[:, order], axis=1, out=totals[:, 1:])
    return totals[:, np.searchsorted(values[order], limits, side="right" if ties else "left")]


def _starts(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.cumsum(sizes) - sizes


GAMES_TO_JUDGE = 6  # On fewer, a variant that is behind may just be unlucky.

Variant = TypeVar("Variant", bound=Hashable)
RawScores = Mapping[tuple[str, int], float]
"""One variant's scores, by game and seed."""


def tuning_score(normalized: Floats) -> Floats:
    """The geometric mean of `normalized` [..., G] + 0.05, each first held within 0 and 2."""
    return np.exp(np.log(normalized.clip(0, 2) + 0.05).mean(-1))


def tuning_estimate(scores: Scores, resamples: int) -> Estimate:
    """The tuning score of the games' mean normalised scores, with its interval."""
    return bootstrap(lambda runs: tuning_score(runs.game_means)[:, None], scores, resamples)[0]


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
