import contextlib
import errno
import itertools
import os
import shutil
import signal

import numpy as np
import pytest

import rlwm
from rlwm.config.experiment import CheckpointConfig
from rlwm.core.files import DamagedFileError, read_arrays, write_arrays
from rlwm.replay.store import Store
from rlwm.runs.checkpoints import Checkpoint, Checkpoints, Position
from rlwm.runs.folder import RunFolder
from rlwm.world_model.trainer import Trainer


@pytest.fixture(scope="module")
def straight(tiny, tmp_path_factory):
    return rlwm.train(tiny, out=tmp_path_factory.mktemp("straight") / "run").path


@pytest.fixture
def copy(straight, tmp_path):
    return shutil.copytree(straight, tmp_path / "copy")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def interrupted_after(method, calls):
    count = itertools.count()

    def interrupting(*arguments):
        if next(count) == calls:
            raise KeyboardInterrupt
        return method(*arguments)

    return interrupting


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        {"name": "transformer", "units": 8, "layers": 1, "codes": {"patch": 5, "updates": 10}},
        {"name": "flow", "glow": {"patch": 2, "steps": 1}, "prior": {"channels": 4, "blocks": 1}},
    ],
    ids=lambda model: model["name"],
)
def test_a_model_that_prepares_itself_resumes_inside_a_fit(
    tiny, model, tmp_path, outcome, monkeypatch
):
    settings = model | {"temperature": 1, "training": {"updates_per_call": 5}}
    overrides = {"world_model": settings, "checkpoint.every_seconds": 0}
    straight = rlwm.train(tiny, overrides, out=tmp_path / "straight").path
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "fit", interrupted_after(Trainer.fit, calls=1))
        rlwm.train(tiny, overrides, out=tmp_path / "stopped")
    assert RunFolder(tmp_path / "stopped").latest_checkpoint().position.fitted == 5
    assert outcome(rlwm.train(tiny, overrides, out=tmp_path / "stopped").path) == outcome(straight)


def test_a_finished_run_is_left_alone(tiny, copy):
    before = contents(copy)
    rlwm.train(tiny, {"runtime.threads": 1, "checkpoint.keep_iterations": 1}, out=copy)
    assert contents(copy) == before


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"agent.gamma": 0.5}, {"loop.real_steps": 128}, {"world_model.name": "objects"}],
)
def test_a_changed_setting_is_refused_by_key(tiny, copy, change):
    before = contents(copy)
    with pytest.raises(
        rlwm.InputError, match=rf"other settings:\n  {next(iter(change))} is .*\nOnly"
    ):
        rlwm.train(tiny, change, out=copy)
    assert contents(copy) == before


def test_a_larger_budget_extends_the_run_and_is_not_exceeded(tiny, copy, straight):
    run = rlwm.train(tiny, {"loop.real_steps": 303}, out=copy)
    assert [row["real_steps"] for row in run.metrics] == [128, 256, 300]
    assert run.metrics[:2] == RunFolder(straight).metrics
    assert run.scores["real_steps"] == run._experience.store.steps == 300


def test_an_extension_keeps_the_earlier_scores_and_can_be_taken_back(tiny, copy, monkeypatch):
    scores = (copy / "scores.json").read_bytes()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Store, "add", interrupted_after(Store.add, calls=1))
        rlwm.train(tiny, {"loop.real_steps": 25_600}, out=copy)
    assert (copy / "scores-iteration2.json").read_bytes() == scores
    rlwm.train(tiny, out=copy)
    assert (copy / "scores.json").read_bytes() == scores


def test_no_flipped_bit_in_a_file_of_arrays_goes_unnoticed(tmp_path):
    path, arrays = tmp_path / "arrays.npz", {"a": np.arange(3.0), "b": np.ones((2, 2), np.uint8)}
    write_arrays(path, arrays)
    whole = path.read_bytes()
    for index in range(len(whole)):
        flipped = whole[index] ^ 1 << index % 8
        path.write_bytes(whole[:index] + bytes([flipped]) + whole[index + 1 :])
        with contextlib.suppress(DamagedFileError):  # Some bytes, such as dates, do not matter.
            np.testing.assert_equal(read_arrays(path), arrays)


def test_unclipped_rewards_need_a_model_that_can_dream_them(tmp_path):
    with pytest.raises(rlwm.InputError, match=r"world_model\.reward_values"):
        rlwm.train("atari100k_objects", ["world_model.reward_values=[-1,0,1]"], out=tmp_path)


@pytest.mark.slow
def test_faults_lose_nothing_and_the_run_ends_as_a_straight_one(
    tiny, straight, tmp_path, outcome, monkeypatch, capsys
):
    folder, fit, savez = RunFolder(tmp_path / "run"), Trainer.fit, np.savez
    tiny = tiny | {"checkpoint.every_seconds": 0}  # So that there is one to fall back to.

    def terminated(*arguments):
        os.kill(os.getpid(), signal.SIGTERM)
        return fit(*arguments)

    def disk_fills_in_second_iteration(file, **arrays):
        if len(folder.metrics) == 1 and "position" in arrays:
            file.write(b"half a checkpoint")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        savez(file, **arrays)

    faults = [
        (Trainer, "fit", terminated, KeyboardInterrupt, "interrupted"),
        (Trainer, "fit", lambda *_: {"frame": np.nan}, rlwm.RunError, "not finite"),
        (np, "savez", disk_fills_in_second_iteration, rlwm.RunError, "No space left"),
    ]
    for owner, name, fault, error, cause in faults:
        with monkeypatch.context() as patch, pytest.raises(error):
            patch.setattr(owner, name, fault)
            rlwm.train(tiny, out=folder.path)
        assert cause in (folder.record["error"] or folder.state)
    assert not list(folder.path.rglob("*.partial"))
    newest = max(folder.checkpoints.folder.iterdir())
    newest.write_bytes(newest.read_bytes()[:1000])
    rlwm.train(tiny, out=folder.path)
    assert f"{newest} is damaged. Falling back" in capsys.readouterr().err
    assert outcome(folder.path) == outcome(straight)


def test_another_seed_gives_another_run(tiny, straight, tmp_path, outcome):
    other = outcome(rlwm.train(tiny, {"seed": 1}, out=tmp_path / "run").path)
    kernel = "agent/network/policy/kernel"
    assert other["weights"][kernel] != outcome(straight)["weights"][kernel]


def test_a_folder_in_use_is_refused(tiny, copy):
    with RunFolder(copy).lock.held(), pytest.raises(rlwm.InputError, match="Another process"):
        rlwm.train(tiny, {"loop.real_steps": 512}, out=copy)


def test_someone_elses_files_are_not_overwritten(tiny, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(rlwm.InputError, match=r"would overwrite config\.yaml"):
        rlwm.train(tiny, out=tmp_path)
    assert contents(tmp_path) == {tmp_path / "config.yaml": b"mine"}


def test_a_run_that_cannot_go_on_keeps_its_scores(tiny, copy):
    shutil.rmtree(copy / "experience")
    with pytest.raises(rlwm.InputError, match="missing"):
        rlwm.train(tiny, {"loop.real_steps": 512}, out=copy)
    assert RunFolder(copy).state == "done"
    assert RunFolder(copy).scores is not None


def test_retention_follows_the_settings(tmp_path):
    checkpoints, config = Checkpoints(tmp_path), CheckpointConfig(keep_iterations=2)
    for iteration in (1, 2, 3, 4):
        for phase in ("fit", "dream", "end")[: 2 if iteration == 4 else 3]:
            checkpoints.save(Checkpoint(Position(iteration=iteration, phase=phase), {}), config)
    kept = [path.stem.partition("iteration")[2] for path in sorted(tmp_path.iterdir())]
    assert kept == ["2-end", "3-end", "4-fit", "4-dream"]


def test_offline_runs_take_no_real_steps(tiny, straight, tmp_path, outcome):
    def model(path):
        return {k: v for k, v in outcome(path)["weights"].items() if k.startswith("model/")}

    only_fit = {"offline.experience": str(straight), "loop.dream_rollouts": 0}
    fitted = rlwm.train(tiny, only_fit, out=tmp_path / "fitted")
    taught = rlwm.train(tiny, {"offline.model": str(fitted.path)}, out=tmp_path / "taught")
    both = {"offline.model": str(fitted.path), "offline.experience": str(straight)}
    again = rlwm.train(tiny, both | {"loop.dream_rollouts": 0}, out=tmp_path / "again")
    for run, updates, dream_steps in ((fitted, 10, 0), (taught, 0, 128), (again, 0, 0)):
        record = RunFolder(run.path).record
        assert (record["real_steps"], record["borrowed_real_steps"]) == (0, 256)
        assert (record["model_updates"], record["dream_steps"]) == (updates, dream_steps)
    assert model(taught.path) == model(fitted.path) != model(straight)


@pytest.mark.parametrize(
    ("kind", "change"), [("experience", {"env.height": 5}), ("model", {"world_model.context": 2})]
)
def test_borrowing_from_an_unlike_run_is_refused_by_key(tiny, straight, tmp_path, kind, change):
    with pytest.raises(rlwm.InputError, match=next(iter(change))):
        rlwm.train(tiny, {f"offline.{kind}": str(straight), **change}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
