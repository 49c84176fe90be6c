"""Runs whose env observes vectors or takes continuous actions."""

import itertools
import json

import gymnasium
import numpy as np
import pytest

import rlwm
from rlwm.cli.main import main
from rlwm.envs.toy_games import Catch
from rlwm.loop.actor import Actor
from rlwm.loop.session import Session

BRIEF = {
    "env.max_episode_frames": 30,
    "loop.real_steps": 800,
    "loop.real_steps_per_iteration": 400,
    "loop.real_rollout_steps": 50,
    "loop.exploration.random_steps": 400,
    "loop.model_updates": 200,
    "loop.dream_rollouts": 2,
    "loop.dream_horizon": 8,
    "experience.held_out_share": 0.3,
    "experience.held_out_block": 16,
    "evaluation.episodes": 2,
    "evaluation.model_clips": 0,
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return rlwm.train("pendulum", BRIEF, out=tmp_path_factory.mktemp("pendulum") / "run")


def test_a_stopped_run_resumes_exactly(run, outcome, tmp_path, monkeypatch):
    settings, saves, save = BRIEF | {"checkpoint.every_seconds": 0}, itertools.count(), Session.save

    def save_then_stop(session):
        save(session)
        if session.position.real_steps == 600 and not next(saves):
            raise KeyboardInterrupt

    monkeypatch.setattr(Session, "save", save_then_stop)
    with pytest.raises(KeyboardInterrupt):
        rlwm.train("pendulum", settings, out=tmp_path)
    rlwm.train("pendulum", settings, out=tmp_path)
    assert outcome(tmp_path) | {"shards": None} == outcome(run.path) | {"shards": None}


def test_the_policy_plays_the_gymnasium_env_itself(run):
    env = gymnasium.make("Pendulum-v1")
    observation, _ = env.reset(seed=0)
    for _ in range(3):
        action = run.policy(observation)
        assert action in env.action_space
        observation, *_ = env.step(action)
    with pytest.raises(rlwm.InputError, match=r"shape \(3,\)"):
        run.policy(observation[:2])


def test_the_dream_has_the_envs_actions_and_follows_them(run):
    dream = run.dream_env(2)
    assert dream.single_action_space == gymnasium.make("Pendulum-v1").action_space
    dream.reset(seed=[1, 1])
    observations, *_ = dream.step(np.array([[2.0], [-2.0]]))
    assert observations[0, 2] - observations[1, 2] == pytest.approx(0.6, abs=0.3)
    with pytest.raises(rlwm.InputError, match="no picture"):
        dream.render()


def test_outside_agents_and_chance_can_be_scored(run):
    idle = run.evaluate(agent=lambda features: np.zeros((len(features), 1)))
    assert idle.scores != run.evaluate(agent="random").scores


def test_inspect_measures_the_error_of_vectors(run, tmp_path, capsys):
    assert main(["inspect", str(run.path), "--clips", "4", "--out", str(tmp_path / "i")]) == 0
    assert "standard deviations" in capsys.readouterr().out
    result = json.loads((tmp_path / "i" / "inspection.json").read_text())
    assert 0 < result["observation_error"][3] < result["copy_last_error"][3] / 2
    dependence = result["action_dependence"]
    assert dependence["error"] < dependence["error_with_other_actions"]


def test_a_report_names_the_env(run, tmp_path, capsys):
    assert main(["report", str(run.path), "--out", str(tmp_path)]) == 0
    assert "Pendulum-v1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("play", "no picture"),
        ("evaluate --video a.webp", "no picture"),
        ("evaluate --agent planner", "continuous"),
    ],
)
def test_what_cannot_work_is_refused(run, command, message, capsys):
    assert main([*command.split(), str(run.path)]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("dry_run", [[], ["--dry-run"]])
@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("cartpole world_model.name=objects", "world_model.name=vector"),
        ("cartpole world_model.name=pixel", "world_model.name=vector"),
        ("catch world_model.name=vector", "world_model.name=pixel"),
        ("pendulum agent.name=dqn", "agent.name=ppo"),
        ("cartpole evaluation.dream_video=true", "evaluation.dream_video=false"),
        ("cartpole agent.random_shift=2", "agent.random_shift=0"),
        ("cartpole agent.encoder=shared", "agent.encoder=own"),
        ("catch agent.name=q_lambda", "perception.name=blobs"),
        ("catch perception.name=blobs", "world_model.name=blobs or none"),
        ("catch world_model.name=blobs", "perception.name=blobs"),
        ("atari100k_model_free world_model.context=2", "world_model.context"),
        ("atari100k_model_free loop.learn_every=64", "loop.real_rollout_steps"),
        ("atari100k_model_free env.id=CartPole-v1 env.color=rgb", "perception.name=frames"),
        ("simple_cpu_follower runtime.xla=true", "world_model.follower.units=0"),
    ],
)
def test_a_wrong_pairing_exits_2_and_says_what_works(
    arguments, remedy, dry_run, tmp_path, capsys, monkeypatch
):
    # A pairing that slips through would otherwise train its whole preset before the test fails.
    monkeypatch.setattr(Actor, "play", lambda *_: pytest.fail("The run began."))
    assert main(["train", *arguments.split(), *dry_run, "--out", str(tmp_path / "run")]) == 2
    assert remedy in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_the_pixel_model_takes_continuous_actions(tiny, tmp_path, monkeypatch):
    def steered(name):
        wheel = gymnasium.spaces.Box(0, 2, (1,))
        return gymnasium.wrappers.TransformAction(Catch(), lambda a: round(a[0]), wheel)

    monkeypatch.setattr(gymnasium, "make", steered)
    run = rlwm.train(tiny, {"loop.real_steps": 128}, out=tmp_path)
    assert run.metrics[-1]["dream_steps"] > 0
    assert 0 <= run.policy(Catch().reset()[0])[0] <= 2
    with pytest.raises(rlwm.InputError, match="continuous"):
        run.play()
