"""Real processes, killed with SIGKILL at chosen moments of a run on real Pong."""

import signal
import subprocess
import sys

import pytest

from rlwm.loop.run_folder import RunFolder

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
    (("rlwm.loop.collector:LocalCollector", "play", 4), (2, "collect", 64)),
    (("rlwm.world_model.trainer:Trainer", "fit", 2), (2, "fit", 5)),
    (("rlwm.agents.ppo:PPO", "learn", 2), (2, "dream", 1)),
    (("rlwm.envs.atari:AtariEnv", "step", 50), (2, "end", 0)),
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
        assert (position.iteration, position.phase, position.done) == left_at
        assert folder.state == "interrupted"
    assert train(folder.path, NEVER).returncode == 0
    assert train(tmp_path / "straight", NEVER).returncode == 0
    assert outcome(folder.path) == outcome(tmp_path / "straight")
