"""Run folders of every released format, made by scripts/store_runs.py. Never make them again."""

import json
import tarfile
from pathlib import Path

import pytest

import rlwm
from rlwm.cli.main import main
from rlwm.loop.run_folder import FORMAT_VERSION

ARCHIVES = sorted(Path(__file__).parent.glob("format_*/*.tar.xz"))


def test_every_format_has_stored_runs():
    stored = {path.parent.name for path in ARCHIVES}
    assert stored == {f"format_{number + 1}" for number in range(FORMAT_VERSION)}


@pytest.mark.slow
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_plays_and_dreams_as_it_did_and_resumes(archive, tmp_path):
    with tarfile.open(archive) as file:
        file.extractall(tmp_path, filter="data")
    (folder,) = tmp_path.iterdir()
    run = rlwm.load(folder)
    metrics, scores = run.metrics, run.scores
    assert list(run.evaluate().scores) == pytest.approx(scores["scores"], rel=1e-3)

    then = json.loads((folder / "inspection" / "inspection.json").read_text())
    now = run.inspect(clips=4)
    error = "observation_error" if "observation_error" in then else "moving_pixel_error"
    assert now[error][:3] == pytest.approx(then[error][:3], rel=0.02)
    assert main(["report", str(folder)]) == 0

    longer = rlwm.train(folder / "config.yaml", {"loop.real_steps": 512}, out=folder)
    assert longer.metrics[:-1] == metrics
    assert (longer.metrics[-1]["real_steps"], longer.scores["real_steps"]) == (512, 512)
