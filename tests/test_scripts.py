"""The scripts that make the files of results/."""

import csv
import json
import runpy
import sys
from pathlib import Path

import pytest

from rlwm.cli.main import main

SCRIPTS = Path(__file__).parents[1] / "scripts"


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


@pytest.mark.slow
def test_holding_up_is_the_best_constant_action_in_freeway(capsys, monkeypatch):
    run_script("constant_actions.py", "freeway", monkeypatch=monkeypatch)
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    assert (row["game"], row["action"]) == ("freeway", "UP")
    assert 18 < float(row["score"]) < 25
