"""The manual's tables of scores, rebuilt from the files under results/."""

import csv
import json
from pathlib import Path

import numpy as np

from rlwm.cli.main import main
from rlwm.evaluation.references import human_normalized, published_score, reference_scores
from rlwm.runs.folder import RunFolder

ROOT = Path(__file__).parents[1]


def table(page, first_cell):
    """The cells of the rows under the header that starts with `first_cell`."""
    text = (ROOT / page).read_text().partition(f"\n| {first_cell} |")[2].partition("\n\n")[0]
    return [line.strip("| ").split(" | ") for line in text.splitlines()[2:]]


def signed(number):
    return number.replace("-", "\N{MINUS SIGN}")


def figure(score):
    return f"{score:,.0f}" if score >= 500 else signed(f"{score:.1f}")


def other_scores(game):
    """Those of random play, the best constant action, SimPLe and IRIS."""
    with (ROOT / "results" / "constant_action.csv").open() as file:
        constant = {row["game"]: float(row["score"]) for row in csv.DictReader(file)}
    published = [published_score(method, game) for method in ("SimPLe", "IRIS")]
    return [reference_scores(game).random, constant[game], *published]


def aggregates(capsys, *options):
    """What `rlwm report` makes of the kept Atari 100k runs, and of published ones, by method."""
    assert main(["report", f"rlwm={ROOT / 'results' / 'atari100k'}", "--json", *options]) == 0
    report = json.loads(capsys.readouterr().out)
    return len(report["games"]), report["methods"] | report["published"]


def test_the_readmes_table_is_that_of_the_kept_results(capsys):
    def cells(method):
        values = [method[name]["value"] for name in ("mean", "median", "iqm")]
        return ["\N{EN DASH}" if value is None else f"{value:.3f}" for value in values]

    tuning_games = ",".join(row[0].strip("`") for row in table("docs/results.md", "Tuning game"))
    games, whole = aggregates(capsys)
    other_games, untuned = aggregates(capsys, "--exclude-games", tuning_games)
    assert (games, other_games) == (26, 18)
    rows = {row[0].split()[0].strip("*"): row[1:] for row in table("README.md", "Atari 100k")}
    expected = {name: [*cells(whole[name]), " / ".join(cells(untuned[name]))] for name in whole}
    assert {name: [*row[:3], row[4]] for name, row in rows.items()} == expected
    assert f"{whole['rlwm']['cpu_seconds'] / 60:.0f} minutes" in rows["rlwm"][3]


def test_the_table_of_tuning_games_is_that_of_the_kept_results():
    expected = []
    for second in sorted((ROOT / "results" / "atari100k_seed6").iterdir()):
        game = second.name.removesuffix("-seed6")
        runs = [RunFolder(ROOT / "results" / "atari100k" / f"{game}-seed5"), RunFolder(second)]
        means = [run.scores["mean"] for run in runs]
        scores = [*means, np.mean(means), *other_scores(game)]
        minutes = ", ".join(f"{run.record['cpu_seconds'] / 60:.1f}" for run in runs)
        expected.append([f"`{game}`", *map(figure, scores), minutes])
    assert len(expected) == 8
    assert table("docs/results.md", "Tuning game") == expected


def test_the_table_of_other_games_is_that_of_the_kept_results():
    tuning_games = [row[0] for row in table("docs/results.md", "Tuning game")]
    expected = []
    for run in map(RunFolder, sorted((ROOT / "results" / "atari100k").iterdir())):
        game, score = run.scores["game"], run.scores["mean"]
        if f"`{game}`" not in tuning_games:
            scores = map(figure, [score, *other_scores(game)])
            normalized, minutes = human_normalized(game, score), run.record["cpu_seconds"] / 60
            expected.append([f"`{game}`", *scores, signed(f"{normalized:z.3f}"), f"{minutes:.1f}"])
    assert table("docs/results.md", "Other game") == expected


def score_and_minutes(path):
    run = RunFolder(path)
    scores, minutes = run.scores["scores"], run.record["cpu_seconds"] / 60
    error = np.std(scores, ddof=1) / len(scores) ** 0.5
    return [f"{figure(np.mean(scores))} ± {error:.1f}", f"{minutes:.1f}"]


def test_the_scores_of_the_pixel_presets_are_those_of_the_kept_results():
    runs = [("simple_cpu", run) for run in sorted((ROOT / "results" / "simple_cpu").iterdir())]
    follower = "simple_cpu_follower"
    runs.append((follower, ROOT / "results" / "follower" / follower / "pong-seed0"))
    expected = [
        [f"`{preset}`", f"`{RunFolder(run).scores['game']}`", *score_and_minutes(run)]
        for preset, run in runs
    ]
    assert table("docs/results.md", "Pixel preset") == expected


def test_the_table_of_ablations_is_that_of_the_kept_results():
    kept = {
        f"`{path.name}`": [figure(RunFolder(run).scores["mean"]) for run in sorted(path.iterdir())]
        for path in (ROOT / "results" / "objects_ablations").iterdir()
    }
    assert {row[0]: row[1:] for row in table("docs/results.md", "Variant")} == kept


def test_the_table_of_models_is_that_of_the_kept_results(tmp_path):
    results = sorted(map(str, (ROOT / "results" / "pong_models").glob("*.json")))
    assert main(["report", *results, "--models", "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "models.json").read_text())["notes"] == []
    rows = (tmp_path / "models.md").read_text().split("\n\n")[0].splitlines()
    assert set(rows) <= set((ROOT / "docs" / "models.md").read_text().splitlines())


def test_the_tables_of_controls_are_those_of_the_kept_results():
    def rows(folder):
        for control in map(RunFolder, sorted((ROOT / "results" / folder).iterdir())):
            own = RunFolder(ROOT / "results" / "atari100k" / control.path.name)
            scores = [figure(run.scores["mean"]) for run in (own, control)]
            minutes = f"{control.record['cpu_seconds'] / 60:.1f}"
            yield [f"`{control.scores['game']}`", *scores, minutes]

    assert table("docs/results.md", "Against no model") == list(rows("baseline_ppo"))
    assert table("docs/results.md", "With sticky actions") == list(rows("sticky_actions"))


def minutes_with_scoring(run):
    return f"{(run.record['cpu_seconds'] + run.record['evaluation_cpu_seconds']) / 60:.1f}"


def test_the_value_learners_scores_are_those_of_the_kept_results():
    expected = []
    for path in sorted((ROOT / "results" / "tuning_cpu").iterdir()):
        runs = [RunFolder(ROOT / "results" / "tuning" / path.name), RunFolder(path)]
        game = runs[0].scores["game"]
        scores = [reference_scores(game).random, *(run.scores["mean"] for run in runs)]
        minutes = ", ".join(map(minutes_with_scoring, runs))
        expected.append([f"`{game}`", *map(figure, scores), minutes])
    assert table("docs/results.md", "Game") == expected


def tuning_score(capsys, folder, *options):
    source = f"ours={ROOT / 'results' / folder}"
    assert main(["report", source, "--json", "--resamples", "100", *options]) == 0
    return f"{json.loads(capsys.readouterr().out)['methods']['ours']['tuning_score']['value']:.3f}"


def test_the_tuning_scores_are_those_of_the_kept_results(capsys):
    screening = "breakout,enduro,ms_pacman,phoenix,wizard_of_wor,zaxxon"
    in_benchmark = ",".join(row[0].strip("`") for row in table("docs/results.md", "Tuning game"))
    columns = [[], ["--games", in_benchmark], ["--exclude-games", in_benchmark]]
    columns.append(["--games", screening])
    for _, folder, *cells in table("docs/results.md", "Tuning score"):
        for cell, options in zip(cells, columns, strict=True):
            assert cell == "\N{EN DASH}" or cell == tuning_score(
                capsys, folder.strip("`"), *options
            )
    readme = (ROOT / "README.md").read_text()
    assert (
        f"{tuning_score(capsys, 'tuning_cpu')}, against {tuning_score(capsys, 'tuning')}" in readme
    )
