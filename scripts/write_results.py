"""Rebuild the manual's tables of Atari scores, and its figure, from the runs in results/.

.venv/bin/python scripts/write_results.py
"""

import csv
import functools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlwm.evaluation.references import (
    TUNING_GAMES,
    atari100k_games,
    human_normalized,
    published_score,
    reference_scores,
)
from rlwm.report.analysis import Report, analyze
from rlwm.report.export import MISSING, to_markdown
from rlwm.report.models import model_table, read_models
from rlwm.report.sources import Source, read_methods
from rlwm.report.statistics import Estimate
from rlwm.runs.folder import RunFolder

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "results"
RESAMPLES = 20_000  # The default of `rlwm report`.

ALL = atari100k_games()
TUNED = tuple(game for game in ALL if game in TUNING_GAMES)
TEST = tuple(game for game in ALL if game not in TUNING_GAMES)
SCREENING = ("breakout", "enduro", "ms_pacman", "phoenix", "wizard_of_wor", "zaxxon")

# These three give, for each folder of results/, the words for its runs.
HEADLINE = {"atari100k": "rlwm", "atari100k_model_free": "rlwm, no model"}
BENCHMARK = {
    "atari100k": "`atari100k_cpu`",
    "atari100k_sticky": "The same, with sticky actions",
    "atari100k_model_free": "`atari100k_model_free`",
    "atari100k_objects": "`atari100k_objects`",
}
TUNING = {
    "tuning_cpu": "`atari100k_cpu`",
    "tuning_cpu_compute3": "The same, with `loop.compute=3`",
    "tuning_cpu_sticky": "The same, with `env.sticky_actions=0.25`",
    "tuning": "`atari100k_model_free`",
    "tuning_more_replay": "Model-free, with `agent.replay_ratio=128`",
    "tuning_sticky": "Model-free, with `env.sticky_actions=0.25`",
}


class Training(NamedTuple):
    """What one run of a published method took. docs/results.md says where this is from."""

    hours: float
    gpu: str
    at_most: bool = False


PEERS = {
    "SimPLe": Training(500, "P100"),
    "TWM": Training(10, "A100"),
    "IRIS": Training(84, "A100"),
    "DreamerV3": Training(24, "GPU", at_most=True),
    "STORM": Training(4.3, "RTX 3090"),
    "REM": Training(12, "GPU", at_most=True),
    "DIAMOND": Training(70, "RTX 4090"),
    "BBF": Training(7, "RTX 4090"),
}
README_PEERS = ("SimPLe", "IRIS", "DreamerV3", "DIAMOND", "Simulus", "BBF")
# In points, for the labels that would overlap another in their usual place.
LABEL_OFFSETS = {
    "rlwm": (6, -8),
    "rlwm, no model": (6, 2),
    "TWM": (-31, -6),
    "DreamerV3": (-8, -14),
}

Rows = Iterator[Sequence[str]]
"""A table, whose first row is the header."""


@functools.cache
def report(games: tuple[str, ...], *folders: str) -> Report:
    sources = [Source.parse(f"{folder}={RESULTS / folder}") for folder in folders]
    published = [*PEERS, *README_PEERS]
    return analyze(
        *read_methods(sources), only_games=games, published=published, resamples=RESAMPLES
    )


@functools.cache
def runs(folder: str, game: str = "*") -> list[RunFolder]:
    return [RunFolder(path) for path in sorted((RESULTS / folder).glob(f"{game}-seed*"))]


def run_scores(folder: str, game: str) -> list[float]:
    return [run.scores["mean"] for run in runs(folder, game)]


def mean_score(folder: str, game: str) -> float | None:
    scores = run_scores(folder, game)
    return statistics.fmean(scores) if scores else None


def minutes(of: Sequence[RunFolder], key: str = "cpu_seconds") -> float:
    return statistics.fmean(run.record[key] for run in of) / 60


def number(value: float, digits: int) -> str:
    return f"{value:z,.{digits}f}".replace("-", "\N{MINUS SIGN}")


def raw(score: float | None) -> str:
    return MISSING if score is None else number(score, 0 if score >= 500 else 1)


def estimate(figure: Estimate | None, digits: int) -> str:
    if figure is None:
        return MISSING
    value, *interval = (number(end, digits) for end in figure if end is not None)
    return f"{value} [{', '.join(interval)}]" if interval else value


def aggregates(known: dict[str, Estimate], digits: int) -> list[str]:
    return [estimate(known.get(key), digits) for key in ("iqm", "mean", "median")]


def headline() -> Rows:
    titles = ["IQM, 26 games", "Mean", "Median", "IQM, 18 test games", "Mean", "Median"]
    yield ["Atari 100k", *titles, "Training, a game"]
    for folder, name in HEADLINE.items():
        whole, test = (report(games, folder).aggregates[folder] for games in (ALL, TEST))
        cost = f"**{minutes(runs(folder)):.1f} min, one CPU core**"
        yield [f"**{name}**", *aggregates(whole, 2), *aggregates(test, 2), cost]
    for name in README_PEERS:
        whole, test = (report(games, "atari100k").published[name] for games in (ALL, TEST))
        cost = MISSING
        if training := PEERS.get(name):
            cost = f"{'under ' * training.at_most}{training.hours:g} h, {training.gpu}"
        yield [name, *aggregates(whole, 2), *aggregates(test, 2), cost]


def benchmark() -> Rows:
    yield ["Preset", "Games", "IQM", "Mean", "Median"]
    for folder, name in BENCHMARK.items():
        for games, words in ((ALL, "All 26"), (TEST, "18 test"), (TUNED, "8 tuning")):
            known = report(games, folder).aggregates[folder]
            yield [name if games is ALL else "", words, *aggregates(known, 3)]


def costs() -> Rows:
    yield ["In `results/`", "Preset", "Runs", "CPU minutes to train", "To score", "Most GB"]
    for folder, name in BENCHMARK.items():
        kept = runs(folder)
        seeds: dict[int, list[RunFolder]] = {}
        for run in kept:
            seeds.setdefault(run.config().seed, []).append(run)
        times = [
            with_range([minutes(of, key) for of in seeds.values()], "{:.1f}".format)
            for key in ("cpu_seconds", "evaluation_cpu_seconds")
        ]
        peaks = [run.record.get("peak_memory_bytes") for run in kept]
        memory = f"{max(peaks) / 1e9:.1f}" if all(peaks) else MISSING
        yield [f"`{folder}`", name, str(len(kept)), *times, memory]


def improvement() -> Rows:
    pair = "atari100k", "atari100k_model_free"
    yield ["Probability of improvement", "All 26", "18 test", "8 tuning"]
    chances = [report(games, *pair).improvement[pair] for games in (ALL, TEST, TUNED)]
    yield ["With the model, over none", *(estimate(chance, 2) for chance in chances)]


def by_game(title: str, games: Sequence[str]) -> Rows:
    with (RESULTS / "constant_action.csv").open() as file:
        constant = {row["game"]: float(row["score"]) for row in csv.DictReader(file)}
    peers = ("IRIS", "BBF")
    ours = ["With the model", "Human-normalised", "No model", "Objects"]
    yield [title, "Random", "Best constant action", *ours, *peers]
    for game in games:
        normalized = human_normalized(game, mean_score("atari100k", game))
        yield [
            f"`{game}`",
            *map(raw, (reference_scores(game).random, constant[game])),
            with_range(run_scores("atari100k", game)),
            number(normalized, 2),
            with_range(run_scores("atari100k_model_free", game)),
            with_range(run_scores("atari100k_objects", game)),
            *(raw(published_score(name, game)) for name in peers),
        ]


def with_range(values: Sequence[float], text: Callable[[float], str] = raw) -> str:
    mean = text(statistics.fmean(values))
    return f"{mean} ({text(min(values))} to {text(max(values))})" if len(values) > 1 else mean


def tuning_scores() -> Rows:
    others = tuple(sorted(TUNING_GAMES - set(TUNED)))
    sets = {"All 16": TUNED + others, "The 8 in Atari 100k": TUNED, "The other 8": others}
    sets["The screening 6"] = SCREENING
    yield ["Tuning score", "In `results/`", *sets]
    for folder, name in TUNING.items():
        cells = [
            estimate(report(games, folder).tuning[folder].score, 3)
            if all(runs(folder, game) for game in games)
            else MISSING
            for games in sets.values()
        ]
        yield [name, f"`{folder}`", *cells]


def tuning_games() -> Rows:
    folders = ("tuning", "tuning_cpu")
    yield ["Game", "Random", *(TUNING[folder] for folder in folders)]
    for game in sorted(TUNING_GAMES):
        scores = [reference_scores(game).random, *(mean_score(f, game) for f in folders)]
        yield [f"`{game}`", *map(raw, scores)]


def object_controls() -> Rows:
    folders = ("atari100k_objects", "objects_sticky", "baseline_ppo")
    yield ["Controls", "`atari100k_objects`", "With sticky actions", "`baseline_ppo`"]
    for game in TUNED:
        yield [f"`{game}`", *(raw(mean_score(folder, game)) for folder in folders)]


def object_ablations() -> Rows:
    yield ["Variant", "Breakout", "Ms. Pac-Man"]
    names = sorted(path.name for path in (RESULTS / "objects_ablations").iterdir())
    for name in sorted(names, key=lambda name: name != "everything"):
        yield [f"`{name}`", *(raw(run.scores["mean"]) for run in runs(f"objects_ablations/{name}"))]


def pixel_presets() -> Rows:
    yield ["Pixel preset", "Game", "Score", "CPU minutes"]
    for preset in ("simple_cpu", "simple_cpu_follower"):
        for run in runs(preset):
            scores = run.scores["scores"]
            error = statistics.stdev(scores) / len(scores) ** 0.5
            score = f"{raw(statistics.fmean(scores))} \N{PLUS-MINUS SIGN} {error:.1f}"
            yield [f"`{preset}`", f"`{run.scores['game']}`", score, f"{minutes([run]):.1f}"]


def markdown(table: Rows) -> str:
    header, *rows = (f"| {' | '.join(row)} |\n" for row in table)
    return header + "|---" * (header.count("|") - 1) + "|\n" + "".join(rows)


def pong_models() -> str:
    models, _ = read_models([Source(path) for path in sorted(RESULTS.glob("pong_models/*.json"))])
    return to_markdown(model_table(models)).partition("\n\n")[0] + "\n"


def pages() -> dict[Path, str]:
    """The text of each page. A table replaces the one whose header has the same first cell."""
    results = [benchmark(), improvement(), costs(), by_game("Test game", TEST)]
    results += [by_game("Tuning game", TUNED), tuning_scores(), tuning_games()]
    results += [object_controls(), object_ablations(), pixel_presets()]
    tables = {
        ROOT / "README.md": [markdown(headline())],
        ROOT / "docs" / "results.md": list(map(markdown, results)),
        ROOT / "docs" / "models.md": [pong_models()],
    }
    return {
        page: functools.reduce(with_table, own, page.read_text(encoding="utf-8"))
        for page, own in tables.items()
    }


def with_table(text: str, table: str) -> str:
    start = re.escape(table.partition(" | ")[0])
    before, after = re.split(rf"(?<=\n\n){start} \|.*\n(?:\|.*\n)+", text)
    return before + table + after


def compute_figure() -> Figure:
    figure = Figure(figsize=(9, 3.1), dpi=130, layout="constrained")
    whole, test = figure.subplots(1, 2, sharey=True)
    draw_panel(whole, ALL, "All 26 games")
    draw_panel(test, TEST, "The 18 games not used for tuning")
    whole.set_ylabel("Human-normalised IQM")
    label = "Training time for one game: rlwm on one CPU core, the others on a GPU (◀ at most)"
    figure.supxlabel(label, fontsize="medium")
    return figure


def draw_panel(axes: Axes, games: tuple[str, ...], title: str) -> None:
    def draw(name: str, hours: float, iqm: Estimate, color: str, marker: str) -> None:
        axes.plot(hours, iqm.value, marker, color=color)
        if iqm.low is not None:
            axes.vlines(hours, iqm.low, iqm.high, color=color)
        offset = LABEL_OFFSETS.get(name, (6, -3))
        axes.annotate(name, (hours, iqm.value), offset, textcoords="offset points", color=color)

    for folder, name in HEADLINE.items():
        iqm = report(games, folder).aggregates[folder]["iqm"]
        draw(name, minutes(runs(folder)) / 60, iqm, "#0072B2", "o")
    for name, training in PEERS.items():
        if iqm := report(games, "atari100k").published[name].get("iqm"):
            draw(name, training.hours, iqm, "#555555", "<" if training.at_most else "s")
    axes.set(xscale="log", xlim=(1 / 50, 3000), ylim=(0, 1.1), title=title)
    ticks = {"5 min": 1 / 12, "1 hour": 1, "1 day": 24, "1 month": 720}
    axes.set_xticks(list(ticks.values()), list(ticks))
    axes.minorticks_off()
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    for path, content in pages().items():
        path.write_text(content, encoding="utf-8")
    compute_figure().savefig(ROOT / "docs" / "compute.png")
