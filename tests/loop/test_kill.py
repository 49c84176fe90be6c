"""Real processes, killed with SIGKILL at chosen moments of a run on real Pong."""

import signal
import subprocess
import sys

import pytest

from rlwm.runs.folder import RunFolder

# Runs the command line, and dies just after the given call of the given method.
TRAIN_AND_DIE = """
import os, pkgutil, signal, sys
from rlwm.cli.main import main
from rlwm.loop import runner

owner, name, fatal_call, *arguments = sys.argv[1:]
calls, build = [], runner.build_networks

def build_then_arm(experiment):
    networks, target = build(experiment), pkgutil.resolve_name(owner)
    method = getattr(target, name)

    def dying(*args, **kwargs):
        calls.append(method(*args, **kwargs))
        if len(calls) == int(fatal_call):
            os.kill(os.getpid(), signal.SIGKILL)
        return calls[-1]

    setattr(target, name, dying)
    return networks

runner.build_networks = build_then_arm
sys.exit(main(arguments))
"""

NEVER = ("rlwm.loop.session:Session", "save", 0)
# Each kill, and the iteration, phase and progress of the checkpoint that it leaves.
KILLS = [
    (("rlwm.loop.collector:LocalCollector", "play", 4), (2, "collect", 256, 0, 0)),
    (("rlwm.world_model.trainer:Trainer", "fit", 2), (2, "fit", 512, 5, 0)),
    (("rlwm.agents.ppo:PPO", "learn", 2), (2, "dream", 512, 10, 1)),
    (("rlwm.envs.gymnasium_env:GymnasiumBatch", "step", 50), (2, "end", 0, 0, 0)),
]
OBJECTS = ["world_model.name=objects", "world_model.training.updates_per_call=5"]
FULL_SIZE = ["env.height=null", "env.width=null"]


@pytest.mark.slow
@pytest.mark.parametrize("model", [[], OBJECTS + FULL_SIZE], ids=["pixel", "objects"])
def test_a_run_killed_in_each_phase_ends_as_a_straight_one(tmp_path, outcome, model):
    def train(out, kill):
        settings = ["checkpoint.every_seconds=0", "env.sticky_actions=0.25", *model]
        arguments = [*map(str, kill), "train", "smoke", *settings, "--out", out]
        return subprocess.run([sys.executable, "-c", TRAIN_AND_DIE, *arguments], check=False)

    folder = RunFolder(tmp_path / "killed")
    for kill, left_at in KILLS:
        assert train(folder.path, kill).returncode == -signal.SIGKILL
        position = folder.latest_checkpoint().position
        done = (position.played, position.fitted, position.dreamed)
        assert (position.iteration, position.phase, *done) == left_at
        assert folder.state == "interrupted"
    assert train(folder.path, NEVER).returncode == 0
    assert train(tmp_path / "straight", NEVER).returncode == 0
    assert outcome(folder.path) == outcome(tmp_path / "straight")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["atari100k_model_free", "atari100k_cpu"])
def test_the_value_learner_killed_anywhere_ends_as_a_straight_one(preset, tmp_path, outcome):
    settings = [
        *("loop.real_steps=1536", "loop.real_steps_per_iteration=512", "env.sticky_actions=0.25"),
        *("loop.exploration.random_steps=512", "agent.warmup_steps=256", "agent.replay_ratio=4"),
        *("env.max_episode_frames=600", "evaluation.episodes=2", "checkpoint.every_seconds=0"),
    ]
    if preset == "atari100k_cpu":
        settings += ["loop.model_updates=8", "experience.held_out_share=0"]

    def train(out, kill):
        arguments = [*map(str, kill), "train", preset, *settings, "--out", out]
        return subprocess.run([sys.executable, "-c", TRAIN_AND_DIE, *arguments], check=False)

    # Within an update; between a shard and its checkpoint, just after the player has been found;
    # and in play with the new encoding.
    kills = [
        (("rlwm.agents.q_lambda.embedding:Embedding", "descend", 6), 512),
        (("rlwm.loop.session", "write_shard", 2), 768),
        (("rlwm.envs.gymnasium_env:GymnasiumBatch", "step", 96 + 70), 1280),
    ]
    folder = RunFolder(tmp_path / "killed")
    for kill, steps in kills:
        assert train(folder.path, kill).returncode == -signal.SIGKILL
        assert folder.latest_checkpoint().position.real_steps == steps
    assert train(folder.path, NEVER).returncode == 0
    assert train(tmp_path / "straight", NEVER).returncode == 0
    arrays = folder.latest_checkpoint().arrays
    assert [array.any() for name, array in arrays.items() if name.endswith("/control")] == [True]
    assert outcome(folder.path) == outcome(tmp_path / "straight")
