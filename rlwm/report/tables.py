"""The report's tables, as rows of cells that every format shows, and its JSON.

To add a column, add an entry to the row of its table, such as `_game_row`. The terminal, the page,
CSV, Markdown and LaTeX all follow. A statistic that needs a bootstrap interval is instead an entry
of `statistics.AGGREGATES`. To add a table, list its function in `tables`.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from rlwm.core.progress import counted
from rlwm.evaluation.references import PUBLICATIONS, published_score, reference_scores
from rlwm.report.analysis import Report
from rlwm.report.pooling import differing_keys, shown
from rlwm.report.records import Method, Result, listed
from rlwm.report.scales import Scale
from rlwm.report.statistics import (
    AGGREGATES,
    CONFIDENCE,
    GAMES_TO_JUDGE,
    Estimate,
    GameScore,
    game_score,
)

INTERVALS = f"{CONFIDENCE:.0%} stratified bootstrap intervals"


@dataclass(frozen=True)
class Number:
    value: float
    low: float | None = None
    high: float | None = None
    sd: float | None = None
    digits: int = 3
    best: bool = False

    @property
    def text(self) -> str:
        return f"{self.value:z.{self.digits}f}"

    @property
    def spread(self) -> str:
        return "" if self.sd is None else f"\N{PLUS-MINUS SIGN} {self.sd:.{self.digits}f}"

    @property
    def interval(self) -> str:
        if self.low is None:
            return ""
        return f"[{self.low:z.{self.digits}f}, {self.high:z.{self.digits}f}]"

    @property
    def details(self) -> str:
        """All that follows `text`."""
        return f"{self.spread} {self.interval}".strip()


Cell = str | Number | None
Row = Mapping[str, Cell]
"""Cells by the title of their column."""


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files."""
    title: str
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    text_columns: int = 1
    """The first columns hold names, and are aligned left."""

    @classmethod
    def of(cls, name: str, title: str, caption: str, rows: Sequence[Row]) -> Self:
        """A column for each title in `rows`, unless all of its cells are empty."""
        titles = dict.fromkeys(column for row in rows for column in row)
        header = [column for column in titles if any(row.get(column) for row in rows)]
        return cls(name, title, caption, header, [[row.get(c) for c in header] for row in rows])


def tables(report: Report) -> list[Table]:
    """The tables that have something to show, in reading order."""
    every = (aggregate_table, tuning_table, improvement_table, game_table, evaluation_table)
    return [table for make in every if (table := make(report)).rows]


def aggregate_table(report: Report) -> Table:
    rows = [_aggregate_row(report, method) for method in report.methods if report.compared]
    rows += [
        {"Method": published_label(name), **_aggregate_cells(known)}
        for name, known in report.published.items()
        if known
    ]
    scale = report.scale
    caption = f"{scale.label} scores over {counted(len(report.compared), 'game')}"
    caption += f": {scale.formula}." if scale.from_file else "."
    if any(figures["mean"].low is not None for figures in report.aggregates.values()):
        caption += f" Brackets: {INTERVALS}."
    caption += " A lower optimality gap is better."
    if any(known and known.keys() != AGGREGATES.keys() for known in report.published.values()):
        caption += " Published means per game do not give an IQM or a gap."
    return Table.of("aggregates", "Aggregate scores", caption, rows)


def _aggregate_row(report: Report, method: Method) -> Row:
    seconds = report.cpu_seconds(method)
    return {
        "Method": method.name,
        "Runs": _span(len(method.by_game[game]) for game in report.compared),
        **_aggregate_cells(report.aggregates[method.name]),
        "CPU min/run": None if seconds is None else Number(seconds / 60, digits=1),
    }


def _aggregate_cells(known: Mapping[str, Estimate]) -> Row:
    return {AGGREGATES[key].title: Number(*estimate) for key, estimate in known.items()}


def tuning_table(report: Report) -> Table:
    rows: list[Row] = [
        {
            "Method": name,
            "Games": str(games),
            "Tuning score": Number(*score),
            "Ratio": number(ratio, digits=2),
        }
        for name, (score, games, ratio) in report.tuning.items()
        if len(report.games) >= GAMES_TO_JUDGE
    ]
    caption = (
        "The geometric mean over a method's games of its human-normalised score + 0.05, with each "
        "score held within 0 and 2. The ratio is to the first method, on the games that both have."
    )
    return Table.of("tuning", "Tuning scores", caption, rows)


def improvement_table(report: Report) -> Table:
    rows: list[Row] = [
        {"X": x, "Y": y, "P(X > Y)": Number(*report.improvement[x, y])}
        for x, y in ranked_pairs(report)
    ]
    caption = (
        "The chance that a run of X beats a run of Y on a random game, over "
        f"{counted(len(report.shared), 'game')}. Ties count half."
    )
    if any(chance.low is not None for chance in report.improvement.values()):
        caption += f" Brackets: {improvement_intervals(report)}."
    return replace(
        Table.of("improvement", "Probability of improvement", caption, rows), text_columns=2
    )


def improvement_intervals(report: Report) -> str:
    if report.only_atari:
        return INTERVALS
    return f"{CONFIDENCE:.0%} Wilson intervals, with n = games \N{MULTIPLICATION SIGN} fewest runs"


def game_table(report: Report) -> Table:
    rows = [_game_row(report, game) for game in report.games]
    header = [title for title, _ in rows[0]] if rows else []
    cells = [[cell for _, cell in row] for row in rows]
    counts = [len(runs) for method in report.methods for runs in method.by_game.values()]
    caption = "Raw scores, of one run each."
    if max(counts) > 1:
        caption = (
            f"Raw scores: mean \N{PLUS-MINUS SIGN} standard deviation of {_span(counts)} runs."
        )
        if not report.only_atari:
            caption += f" Brackets: {CONFIDENCE:.0%} Student's t intervals of the mean."
    return Table("games", "Scores by game", caption, header, cells)


def _game_row(report: Report, game: str) -> list[tuple[str, Cell]]:
    """Titles with their cells. They are pairs, since a method may be called "Random" too."""
    scores = [_score_cell(report, method.by_game.get(game, ())) for method in report.methods]
    scores += [number(published_score(name, game)) for name in report.published]
    digits = 1 if reference_scores(game) else _digits(max(abs(s.value) for s in scores if s))
    cells = _best_marked([score and replace(score, digits=digits) for score in scores])
    names = [*(method.name for method in report.methods), *map(published_label, report.published)]
    bounds = [number(bound, digits) for bound in report.scale.bounds.get(game, (None, None))]
    return [
        ("Game", game),
        *(zip(report.scale.titles, bounds, strict=True) if report.scale.bounds else ()),
        *zip(names, cells, strict=True),
    ]


def _score_cell(report: Report, runs: Sequence[Result]) -> Number | None:
    if not runs:
        return None
    score = _game_score(runs)
    # Atari's table is wide as it is, and its intervals are those of the aggregates.
    return Number(score.mean, sd=score.sd) if report.only_atari else Number(*score)


def _game_score(runs: Sequence[Result]) -> GameScore:
    return game_score([run.score for run in runs])


def _digits(score: float) -> int:
    """Decimals that show three digits or more of `score`, whatever the env's units."""
    return 1 if score >= 100 else min(6, max(2, 2 - math.floor(math.log10(score or 1))))


def evaluation_table(report: Report) -> Table:
    rows = [_evaluation_row(method) for method in report.methods if method.conditions]
    caption = "Each run is scored once, with the checkpoint of its last iteration."
    if any(row["Borrowed steps"] for row in rows):
        caption += " Borrowed steps are those of another run, from which an offline run learned."
    return Table.of("evaluation", "How the scores were measured", caption, rows)


def _evaluation_row(method: Method) -> Row:
    runs = method.conditions
    revisions = sorted({revision for run in runs for revision in run.revisions})
    return {
        "Method": method.name,
        "Real steps": _span(run.protocol["real_steps"] for run in runs),
        "Borrowed steps": _setting(method, "borrowed_real_steps"),
        "Checkpoint": f"iteration {_span(run.iteration for run in runs)}",
        "Episodes": _span(run.episodes for run in runs),
        "Temperature": _setting(method, "evaluation.temperature"),
        "Revision": counted(len(revisions), "revision") if revisions[1:] else listed(revisions),
    }


def settings_table(report: Report) -> Table:
    """A method's name mentions only enough settings to be unique. This has all that differ."""
    methods = [method for method in report.methods if method.conditions]
    keys = differing_keys(result for method in methods for result in method.results)
    rows = [[key, *(_setting(method, key) for method in methods)] for key in keys]
    header = ["Setting", *(method.name for method in methods)]
    caption = "Every setting in which the runs differ and that can change a score."
    return Table("settings", "Settings that differ", caption, header, rows, len(header))


def data_tables(report: Report) -> list[Table]:
    """For programs: every run, as a score file, and the points of the figures."""
    runs: list[Row] = [
        {
            "method": method.name,
            "game": run.game,
            "run": run.run,
            "score": Number(run.score),
            **{k: number(v) for k, v in _normalized(report.scale, run.game, run.score).items()},
            "cpu_seconds": number(run.cpu_seconds),
        }
        for method in report.methods
        for run in sorted(method.results, key=lambda run: (run.game, len(run.run), run.run))
    ]
    profiles: list[Row] = [
        {"method": name, "threshold": Number(threshold), "share": Number(*share)}
        for name, profile in report.profiles.items()
        for threshold, share in zip(report.thresholds, profile, strict=True)
    ]
    curves: list[Row] = [
        {"method": name, "kind": of.kind, "axis": of.axis, "time": Number(t), "iqm": Number(*iqm)}
        for of in report.curves
        for name, curve in of.overall.items()
        for t, iqm in zip(curve.times, curve.scores, strict=True)
    ]
    return [  # Empty columns stay, since a program may ask for them.
        Table(name, "", "", [*rows[0]], [[*row.values()] for row in rows])
        for name, rows in {"runs": runs, "profiles": profiles, "curves": curves}.items()
        if rows
    ]


def number(value: float | None, digits: int = 3) -> Number | None:
    return None if value is None else Number(value, digits=digits)


def ranked_pairs(report: Report) -> list[tuple[str, str]]:
    """Each pair of methods once, the better first: by IQM, or else by its chances against all."""

    def merit(name: str) -> float:
        if report.aggregates:
            return report.aggregates[name]["iqm"].value
        return sum(chance.value for (x, _), chance in report.improvement.items() if x == name)

    names = [method.name for method in report.methods if report.shared]
    return list(itertools.combinations(sorted(names, key=merit, reverse=True), 2))


def _normalized(scale: Scale, game: str, score: float) -> dict[str, float | None]:
    value = scale.normalized(game, score) if game in scale.bounds else None
    is_human = scale.titles_of(game)[1] == "Human"
    return {"human_normalized": value if is_human else None, "normalized": value}


def published_label(name: str) -> str:
    return f"{name} (published)"


def _span(counts: Iterable[int]) -> str:
    low, *others = sorted(set(counts))
    return f"{low:,} to {others[-1]:,}" if others else f"{low:,}"


def _setting(method: Method, key: str) -> str | None:
    values = {shown(run.by_key[key]) for run in method.conditions if key in run.by_key}
    return listed(sorted(values)) or None


def _best_marked(cells: Sequence[Number | None]) -> list[Number | None]:
    """Scores that are shown as equal are marked alike."""
    known = [cell for cell in cells if cell]
    best = max(known, key=lambda cell: cell.value).text if len(known) > 1 else None
    return [cell and replace(cell, best=cell.text == best) for cell in cells]


def summary(report: Report) -> dict[str, Any]:
    """The report as plain data, for `--json`."""
    improvement: dict[str, dict[str, Any]] = {}
    for (ours, theirs), chance in report.improvement.items():
        improvement.setdefault(ours, {})[theirs] = chance._asdict()
    bounds = report.scale.bounds
    return {
        "games": list(report.compared),
        "references": {g: {"low": low, "high": high} for g, (low, high) in bounds.items()},
        "confidence": CONFIDENCE,
        "resamples": report.resamples,
        "methods": {method.name: _method(report, method) for method in report.methods},
        "probability_of_improvement": improvement,
        "improvement_games": list(report.shared),
        "improvement_interval": "bootstrap" if report.only_atari else "wilson",
        "published": {name: _published(report, name) for name in report.published},
        "notes": [note._asdict() for note in report.notes],
    }


def _method(report: Report, method: Method) -> dict[str, Any]:
    tuning = report.tuning.get(method.name)
    return {
        **_aggregates(report.aggregates.get(method.name, {})),
        "tuning_score": tuning and tuning.score._asdict(),
        "cpu_seconds": report.cpu_seconds(method),
        "games": {game: _game(report.scale, game, runs) for game, runs in method.by_game.items()},
    }


def _game(scale: Scale, game: str, runs: list[Result]) -> dict[str, Any]:
    score = _game_score(runs)
    return {"runs": len(runs), **score._asdict(), **_normalized(scale, game, score.mean)}


def _published(report: Report, name: str) -> dict[str, Any]:
    return {
        **_aggregates(report.published[name]),
        "credit": PUBLICATIONS[name].credit,
        "scores": {game: published_score(name, game) for game in report.games},
    }


def _aggregates(known: dict[str, Estimate]) -> dict[str, Any]:
    unknown = dict.fromkeys(Estimate._fields)
    return {key: known[key]._asdict() if key in known else unknown for key in AGGREGATES}
