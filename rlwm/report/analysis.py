"""Works out every figure of a report. Other modules only lay them out."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlwm.core.errors import InputError, suggestion
from rlwm.core.progress import counted
from rlwm.evaluation import references
from rlwm.report.pooling import check_poolable, unlike_methods, unlike_runs
from rlwm.report.records import Method, Note, Point, Result, listed, printable
from rlwm.report.scales import ReferenceFile, Scale
from rlwm.report.score_files import game_name
from rlwm.report.statistics import (
    Estimate,
    Floats,
    Scores,
    aggregates,
    iqm_curve,
    performance_profile,
    probability_of_improvement,
    tuning_estimate,
    wilson_improvement,
)

CURVE_KINDS = {"training": "training episodes", "interim": "interim evaluations"}
_AXES = ("real_steps", "cpu_seconds")
_MAX_TIMES = 50
# With fewer runs a game, percentile intervals miss the truth far more often than they claim.
_ENOUGH_RUNS = 5
# Curves and pairs are many, and are read to two digits.
_CURVE_RESAMPLES = 2000
_THRESHOLDS = 201


@dataclass(frozen=True)
class Curve:
    times: list[float]
    scores: list[Estimate]


@dataclass(frozen=True)
class CurveSet:
    """The curves of one kind of score against one axis."""

    kind: str
    axis: str
    games: Sequence[str]
    """Those that `overall` covers."""
    overall: dict[str, Curve]
    """By method: the normalised IQM, with its interval."""
    by_game: dict[str, dict[str, Curve]]
    """By game and method: the mean raw score, between the lowest run and the highest."""


class Tuning(NamedTuple):
    """A method's tuning score. It covers its own games, since a variant may have been stopped."""

    score: Estimate
    games: int
    ratio: float | None
    """To the first method's, on the games that both have."""


@dataclass(frozen=True)
class Report:
    methods: Sequence[Method]
    games: Sequence[str]
    """Every game that has a run."""
    shared: Sequence[str]
    """The games behind the probability of improvement: those that every method has."""
    compared: Sequence[str]
    """The games behind each aggregate: the shared ones that have reference scores."""
    only_atari: bool
    """Whether all are standard Atari games, whose reports follow Agarwal et al. throughout."""
    scale: Scale
    resamples: int
    aggregates: dict[str, dict[str, Estimate]]
    """By method and figure. Empty if no game is compared, as are profiles."""
    published: dict[str, dict[str, Estimate]]
    """By published method, the figures that are known for the compared games."""
    thresholds: list[float]
    profiles: dict[str, list[Estimate]]
    improvement: dict[tuple[str, str], Estimate]
    """For each pair in both orders, the probability that the first beats the second."""
    tuning: dict[str, Tuning]
    """By method. Empty unless every game is a tuning game."""
    curves: Sequence[CurveSet]
    notes: Sequence[Note]

    def compared_results(self, method: Method) -> list[Result]:
        return [run for game in self.compared or method.by_game for run in method.by_game[game]]

    def cpu_seconds(self, method: Method) -> float | None:
        """The mean training time of a run, if every run recorded it."""
        times = [result.cpu_seconds for result in self.compared_results(method)]
        return None if None in times else statistics.fmean(time or 0 for time in times)


def analyze(
    methods: Sequence[Method],
    notes: Sequence[Note] = (),
    *,
    only_games: Sequence[str] = (),
    excluded_games: Sequence[str] = (),
    published: Sequence[str] = (),
    reference_file: ReferenceFile | None = None,
    resamples: int,
) -> Report:
    """Compare `methods` on the games they share. `notes` are passed on to the reader."""
    for method in methods:
        check_poolable(method)
    if reference_file:
        reference_file.check_covers_any({game for method in methods for game in method.by_game})
    methods, emptied = _select_games(methods, only_games, excluded_games)
    games = sorted({game for method in methods for game in method.by_game})
    scale = Scale.of(games, reference_file)
    shared = [game for game in games if all(game in method.by_game for method in methods)]
    compared = [game for game in shared if game in scale.bounds]
    only_atari = all(map(references.reference_scores, games))
    scores = {method.name: _normalized(method, compared, scale) for method in methods if compared}
    thresholds, few = _thresholds(list(scores.values())), min(resamples, _CURVE_RESAMPLES)
    curves, curve_notes = _learning_curves(methods, compared, scale, few)
    beside, published_notes = _published(published, games, compared, scale)
    all_notes = [
        *notes,
        *emptied,
        *scale.notes(games),
        *_about_games(methods, games, compared),
        *published_notes,
        *unlike_methods(methods, beside_published=bool(beside)),
        *(note for method in methods for note in _about_runs(method, shared, compared)),
        *(note for method in methods for note in unlike_runs(method)),
        *curve_notes,
    ]
    tuned = references.TUNING_GAMES.issuperset(games) and not scale.replaced
    return Report(
        methods=methods,
        games=games,
        shared=shared,
        compared=compared,
        only_atari=only_atari,
        scale=scale,
        resamples=resamples,
        aggregates={name: aggregates(runs, resamples) for name, runs in scores.items()},
        published=beside,
        thresholds=thresholds.tolist(),
        profiles={
            name: performance_profile(runs, thresholds, few) for name, runs in scores.items()
        },
        improvement=_improvement(methods, shared, few if only_atari else None),
        tuning=_tuning(methods, scale, resamples) if tuned else {},
        curves=curves,
        notes=_merged(all_notes, methods),
    )


def _select_games(
    methods: Sequence[Method], only: Sequence[str], excluded: Sequence[str]
) -> tuple[list[Method], list[Note]]:
    present = {game for method in methods for game in method.by_game}
    chosen = (_games(only, present) if only else present) - _games(excluded, present)
    narrowed = [Method(m.name, [r for r in m.results if r.game in chosen]) for m in methods]
    if not chosen & present:
        raise InputError(
            f"None of the chosen games has a run. There are {listed(sorted(present))}."
        )
    notes = [
        Note("missing_games", f"{method.name} is left out: it has no run on the chosen games.")
        for method in narrowed
        if not method.results
    ]
    if absent := sorted(chosen - present):
        notes.append(Note("missing_games", f"No method has a run on {listed(absent)}."))
    return [method for method in narrowed if method.results], notes


def _games(names: Sequence[str], present: set[str]) -> set[str]:
    games: set[str] = set()
    for name in names:
        game = game_name(name)
        if members := references.game_set(name):
            games.update(members)
        elif game in present or references.reference_scores(game):
            games.add(game)
        else:
            raise InputError(f"No run is on a game called {name!r}. {suggestion(name, present)}")
    return games


def _raw(method: Method, games: Sequence[str]) -> Scores:
    return [np.array([run.score for run in method.by_game[game]]) for game in games]


def _normalized(method: Method, games: Sequence[str], scale: Scale) -> Scores:
    return list(map(scale.normalized, games, _raw(method, games)))


def _tuning(methods: Sequence[Method], scale: Scale, resamples: int) -> dict[str, Tuning]:
    def of(method: Method, games: Sequence[str], resamples: int) -> Estimate:
        return tuning_estimate(_normalized(method, games, scale), resamples)

    figures, first = {}, methods[0]
    for method in methods:
        games = list(method.by_game)
        shared = [game for game in games if game in first.by_game]
        ratio = of(method, shared, 1).value / of(first, shared, 1).value if shared else None
        figures[method.name] = Tuning(of(method, games, resamples), len(games), ratio)
    return figures


def _thresholds(methods: Sequence[Scores]) -> Floats:
    """From random play, or below it, to where nine runs in ten of every method have ended."""
    if not methods:
        return np.empty(0)
    ranges = np.array([np.quantile(np.concatenate(scores), [0.1, 0.9]) for scores in methods])
    low, high = min(0, np.floor(4 * ranges.min()) / 4), max(1, np.ceil(ranges.max()))
    return np.linspace(low, high, _THRESHOLDS)


def _improvement(
    methods: Sequence[Method], games: Sequence[str], resamples: int | None
) -> dict[tuple[str, str], Estimate]:
    """With bootstrap intervals if there are `resamples`, and else with Wilson's."""
    scores, chances = {method.name: _raw(method, games) for method in methods if games}, {}
    for first, second in itertools.combinations(sorted(scores), 2):
        pair = scores[first], scores[second]
        value, low, high = (
            probability_of_improvement(*pair, resamples) if resamples else wilson_improvement(*pair)
        )
        chances[first, second] = Estimate(value, low, high)
        mirrored = () if low is None or high is None else (1 - high, 1 - low)
        chances[second, first] = Estimate(1 - value, *mirrored)
    return chances


def _published(
    names: Sequence[str], games: Sequence[str], compared: Sequence[str], scale: Scale
) -> tuple[dict[str, dict[str, Estimate]], list[Note]]:
    """Published aggregates over exactly the compared games."""
    benchmark = set(references.atari100k_games())
    figures: dict[str, dict[str, Estimate]] = {references.published_name(n): {} for n in names}
    if not figures or benchmark.isdisjoint(games) or scale.replaced:
        return {}, []
    if outside := [game for game in compared if game not in benchmark]:
        message = (
            f"Published results do not cover {listed(outside)}, so their aggregates are left "
            "out. Add `--games atari100k` to compare with them."
        )
        return figures, [Note("no_published", message)]
    for name in figures if compared else ():
        means = [np.array([references.published_score(name, game)]) for game in compared]
        known = aggregates(list(map(scale.normalized, compared, means)), resamples=0)
        figures[name] = {"mean": known["mean"], "median": known["median"]}
        for key, value in references.published_run_aggregates(name, compared).items():
            figures[name][key] = Estimate(value)
    return figures, []


def _merged(notes: Sequence[Note], methods: Sequence[Method]) -> list[Note]:
    """What is said alike of several methods is said once."""
    subjects: dict[tuple[str, str], list[str]] = defaultdict(list)
    for kind, message in notes:
        named = (m.name for m in methods if message.startswith(f"{m.name} "))
        name = max(named, key=len, default="")
        subjects[kind, message.removeprefix(name)].append(name)
    return [
        Note(kind, printable((f"Each of {listed(names)}" if any(names[1:]) else names[0]) + rest))
        for (kind, rest), names in subjects.items()
    ]


def _about_games(
    methods: Sequence[Method], games: Sequence[str], compared: Sequence[str]
) -> Iterator[Note]:
    """Why the aggregates cover `compared` and not all of `games`, or not the whole benchmark."""
    for method in methods:
        if missing := [game for game in games if game not in method.by_game]:
            yield Note(
                "missing_games",
                f"{method.name} has no run on {listed(missing)}. "
                "Methods are compared only on the games that all of them have.",
            )
    benchmark = references.atari100k_games()
    absent = [game for game in benchmark if game not in compared]
    if not compared:
        yield Note(
            "no_aggregates",
            "There are no aggregates: no game has both reference scores and a run of every method.",
        )
    elif 0 < len(absent) < len(benchmark):
        yield Note(
            "subset",
            f"Aggregates, published ones included, cover {len(benchmark) - len(absent)} of the "
            f"{len(benchmark)} Atari 100k games. Not covered: {listed(absent)}.",
        )


def _about_runs(method: Method, shared: Sequence[str], compared: Sequence[str]) -> Iterator[Note]:
    """Too few runs, more on some games than on others, or episodes that did not end."""
    games_by_runs = defaultdict(list)
    for game in shared or method.by_game:
        games_by_runs[len(method.by_game[game])].append(game)
    usual = max(games_by_runs, key=lambda runs: (len(games_by_runs[runs]), runs))
    if len(games_by_runs) > 1:
        others = (f"{n} on {listed(games)}" for n, games in games_by_runs.items() if n != usual)
        yield Note(
            "unequal_runs",
            f"{method.name} has unequal numbers of runs: {'; '.join(others)}; {usual} on the "
            "rest. Every game still counts the same.",
        )
    if 1 in games_by_runs:
        where = listed(games_by_runs[1]) if len(games_by_runs) > 1 else "each game"
        yield Note(
            "single_run",
            f"{method.name} has a single run (one seed) on {where}, so the spread between runs "
            "is unknown there, and figures that rest on it have no intervals.",
        )
    fewest = min((len(method.by_game[game]) for game in compared), default=0)
    if 1 < fewest < _ENOUGH_RUNS:
        yield Note(
            "few_runs",
            f"{method.name} has as few as {fewest} runs on a game. "
            f"With fewer than {_ENOUGH_RUNS}, bootstrap intervals are much too narrow.",
        )
    capped = {game: sum(run.capped for run in runs) for game, runs in method.by_game.items()}
    if any(capped.values()):
        cases = listed(f"{number} on {game}" for game, number in capped.items() if number)
        yield Note(
            "capped_episodes",
            f"{method.name} had {counted(sum(capped.values()), 'evaluation episode')} cut off at "
            f"the frame limit: {cases}.",
        )


def _learning_curves(
    methods: Sequence[Method], compared: Sequence[str], scale: Scale, resamples: int
) -> tuple[list[CurveSet], list[Note]]:
    """The curves of every kind of score that some run logged. Kinds are never mixed."""
    curve_sets, notes = [], []
    for kind, words in CURVE_KINDS.items():
        logging = [m for m in methods if any(result.curves.get(kind) for result in m.results)]
        if not logging:
            continue
        gaps = {(m.name, r.game) for m in logging for r in m.results if not r.curves.get(kind)}
        if gaps:
            cases = listed(f"{name} on {game}" for name, game in sorted(gaps))
            message = f"Learning curves of {words} leave out {cases}: a run logged no such score."
            notes.append(Note("missing_curves", message))
        games = [game for game in compared if all((m.name, game) not in gaps for m in logging)]
        logs = {
            method.name: {
                game: [run.curves[kind] for run in runs]
                for game, runs in method.by_game.items()
                if (method.name, game) not in gaps
            }
            for method in logging
        }
        for axis in _AXES:
            overall, by_game = {}, dict[str, dict[str, Curve]]()
            for name, log in logs.items():
                firsts = (run[0] for runs in log.values() for run in runs)
                if any(getattr(point, axis) is None for point in firsts):
                    continue  # Score files have no CPU times.
                if games:
                    overall[name] = _overall({g: log[g] for g in games}, axis, scale, resamples)
                for game, runs in log.items():
                    by_game.setdefault(game, {})[name] = _one_game(runs, axis)
            if by_game:
                by_game = dict(sorted(by_game.items()))
                curve_sets.append(CurveSet(kind, axis, games, overall, by_game))
    return curve_sets, notes


def aligned(runs: Sequence[Sequence[Point]], axis: str) -> tuple[Floats, Floats]:
    """Times [T] and each run's latest score at those times, [runs, T].

    The times begin once every run has a score, so that every point averages the same runs.
    Nothing is interpolated, as that would credit a run with a score before it was reached.
    """
    logged = [np.array([getattr(point, axis) for point in run]) for run in runs]
    times = np.unique(np.concatenate(logged))
    times = times[times >= max(own[0] for own in logged)]
    if len(times) > _MAX_TIMES:
        times = np.linspace(times[0], times[-1], _MAX_TIMES)
    scores = [
        np.array([point.score for point in run])[np.searchsorted(own, times, side="right") - 1]
        for run, own in zip(runs, logged, strict=True)
    ]
    return times, np.stack(scores)


def _one_game(runs: Sequence[Sequence[Point]], axis: str) -> Curve:
    times, scores = aligned(runs, axis)
    rows = np.stack([scores.mean(axis=0), scores.min(axis=0), scores.max(axis=0)], axis=1)
    return Curve(times.tolist(), [Estimate(*row) for row in rows.tolist()])


def _overall(
    log: dict[str, list[Sequence[Point]]], axis: str, scale: Scale, resamples: int
) -> Curve:
    times, scores = aligned([run for runs in log.values() for run in runs], axis)
    by_game = np.split(scores, np.cumsum([len(runs) for runs in log.values()])[:-1])
    scaled = list(map(scale.normalized, log, by_game))
    return Curve(times.tolist(), iqm_curve(scaled, resamples))
