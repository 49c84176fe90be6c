"""The quick examples of the manual, run as a reader would type them."""

import csv
import json
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest

import rlwm
from rlwm.cli.main import main
from rlwm.evaluation.references import human_normalized, published_score, reference_scores
from rlwm.loop.run_folder import RunFolder

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run(commands):
    for line in commands.splitlines():
        if words := shlex.split(line, comments=True):
            assert main(words[1:]) == 0, line


@pytest.mark.slow
def test_offline_work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run(blocks("runs.md", "sh")[-1])
    record = RunFolder("runs/agent").record
    assert (record["iteration"], record["real_steps"], record["model_updates"]) == (3, 0, 0)


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Saves the files of extending.md, and gives its commands: for the env, agent and model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for text in blocks("extending.md", "python") + blocks("extending.md", "yaml"):
        Path(text.split()[1]).write_text(text)
    return blocks("extending.md", "sh")


def test_a_readers_own_agent(examples):
    run(examples[1])
    assert RunFolder("runs/agent").latest_checkpoint().arrays["agent/values"].any()
    assert main(["evaluate", "runs/agent"]) == 2


@pytest.mark.parametrize(("example", "folder"), [(0, "runs/env"), (2, "runs/model")])
def test_an_agent_learns_in_a_readers_own_env_and_model(examples, example, folder):
    run(examples[example])
    trained = rlwm.load(folder, allow_plugins=True)
    constant = [lambda features, a=a: np.full(len(features), a) for a in range(3)]
    baselines = [trained.evaluate(agent=agent).mean for agent in ("random", *constant)]
    assert trained.scores["mean"] > 15 > 2 * max(baselines)


def test_the_table_of_models_is_that_of_the_kept_results(tmp_path):
    results = sorted(map(str, (ROOT / "results" / "pong_models").glob("*.json")))
    assert main(["report", *results, "--models", "--out", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "report.json").read_text())["notes"] == []
    rows = (tmp_path / "models.md").read_text().split("\n\n")[0].splitlines()
    assert set(rows) <= set((ROOT / "docs" / "models.md").read_text().splitlines())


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
    assert table("docs/benchmarks.md", "Tuning game") == expected


def test_the_table_of_other_games_is_that_of_the_kept_results():
    tuning_games = [row[0] for row in table("docs/benchmarks.md", "Tuning game")]
    expected = []
    for run in map(RunFolder, sorted((ROOT / "results" / "atari100k").iterdir())):
        game, score = run.scores["game"], run.scores["mean"]
        if f"`{game}`" not in tuning_games:
            scores = map(figure, [score, *other_scores(game)])
            normalized, minutes = human_normalized(game, score), run.record["cpu_seconds"] / 60
            expected.append([f"`{game}`", *scores, signed(f"{normalized:.3f}"), f"{minutes:.1f}"])
    assert table("docs/benchmarks.md", "Other game") == expected


def test_the_scores_of_simple_cpu_are_those_of_the_kept_results():
    expected = []
    for run in map(RunFolder, sorted((ROOT / "results" / "simple_cpu").iterdir())):
        game, scores = run.scores["game"], run.scores["scores"]
        error = np.std(scores, ddof=1) / len(scores) ** 0.5
        minutes = run.record["cpu_seconds"] / 60
        expected.append([f"`{game}`", f"{figure(np.mean(scores))} ± {error:.1f}", f"{minutes:.1f}"])
    assert [[*row[:2], row[-1]] for row in table("docs/pixel-model.md", "Game")] == expected


def test_the_table_of_ablations_is_that_of_the_kept_results():
    kept = {
        f"`{path.name}`": [figure(RunFolder(run).scores["mean"]) for run in sorted(path.iterdir())]
        for path in (ROOT / "results" / "objects_ablations").iterdir()
    }
    assert {row[0]: row[2:] for row in table("docs/objects-model.md", "Variant")} == kept


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
