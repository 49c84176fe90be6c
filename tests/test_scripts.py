"""The scripts that make the files of results/, and the manual's tables from them."""

import csv
import json
import runpy
import sys
from pathlib import Path

import pytest

from rlwm.cli.main import main
from rlwm.config.loading import load_experiment
from rlwm.runs.folder import RunFolder

ROOT = Path(__file__).parents[1]
SCRIPTS = ROOT / "scripts"


def run_script(name, *arguments, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(SCRIPTS / name), run_name="__main__")


def test_kept_results_report_as_their_runs_do(smoke_run, tmp_path, monkeypatch):
    kept = tmp_path / "kept"
    run_script("keep_results.py", kept, smoke_run, monkeypatch=monkeypatch)
    reports = []
    for source in (smoke_run, kept):
        out = tmp_path / f"report of {source.name}"
        assert main(["report", f"ours={source}", "--out", str(out), "--resamples", "100"]) == 0
        reports.append({path.name: path.read_text() for path in out.glob("*.csv")})
    assert reports[0] == reports[1]
    assert "runs.csv" in reports[0]
    (record,) = kept.glob("*/run.json")
    assert "host" not in json.loads(record.read_text())
    assert not list(kept.rglob("*.npz"))


@pytest.fixture(scope="module")
def write_results():
    return runpy.run_path(str(SCRIPTS / "write_results.py"))


def test_the_manuals_tables_are_those_of_the_kept_results(write_results):
    for page, text in write_results["pages"]().items():
        assert page.read_text(encoding="utf-8") == text, "Run scripts/write_results.py."


@pytest.mark.parametrize(
    ("folder", "name"), [("atari100k", "rlwm"), ("atari100k_model_free", "rlwm, no model")]
)
def test_the_readmes_figures_are_those_of_rlwm_report(folder, name, capsys):
    cells = []
    for count, options in [(26, []), (18, ["--exclude-games", "tuning"])]:
        assert main(["report", str(ROOT / "results" / folder), "--json", *options]) == 0
        report = json.loads(capsys.readouterr().out)
        (method,) = report["methods"].values()
        assert len(report["games"]) == count
        for key in ("iqm", "mean", "median"):
            value, *ends = (f"{end:.2f}" for end in method[key].values() if end is not None)
            cells.append(f"{value} [{', '.join(ends)}]" if ends else value)
    assert f"| **{name}** | {' | '.join(cells)} |" in (ROOT / "README.md").read_text("utf-8")


def test_the_benchmark_is_of_one_revision_and_of_todays_settings():
    commands = {
        "atari100k": ["atari100k_cpu"],
        "atari100k_sticky": ["atari100k_cpu", "env.sticky_actions=0.25"],
        "atari100k_model_free": ["atari100k_model_free"],
    }
    revisions = set()
    for folder, (preset, *changes) in commands.items():
        for run in map(RunFolder, (ROOT / "results" / folder).iterdir()):
            kept = run.config()
            assert kept == load_experiment(
                preset, [*changes, f"env.game={kept.env.game}", f"seed={kept.seed}"]
            )
            revisions |= {code["revision"] for code in run.record["code"]}
    assert len(revisions) == 1


def test_the_figure_places_an_agent_at_its_hours_and_iqm(write_results):
    whole, test = (
        {label.get_text(): label.xy for label in axes.texts}
        for axes in write_results["compute_figure"]().axes
    )
    assert (whole["BBF"], test["BBF"]) == ((7, 1.03), (7, 0.86))
    assert "DreamerV3" in whole.keys() - test.keys()


@pytest.mark.slow
def test_holding_up_is_the_best_constant_action_in_freeway(capsys, monkeypatch):
    run_script("constant_actions.py", "freeway", monkeypatch=monkeypatch)
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (row["game"], row["action"]) == ("freeway", "UP")
    assert 18 < float(row["score"]) < 25
