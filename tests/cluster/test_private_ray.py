"""Commands that start and stop a Ray of their own."""

import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

from rlwm.loop.run_folder import RunFolder
from tests.cluster.harness import PATIENCE_SECONDS, RLWM, Project

pytestmark = pytest.mark.slow

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
SWEEP = """
extends: tiny.yaml
runtime.device: cpu
variants: {fragile: {env.kwargs.fragile: true}, sturdy: {}}
"""
# A new network namespace starts with its loopback interface down.
RAISE_LOOPBACK_THEN_RUN = """
import fcntl, os, socket, struct, sys
SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
os.execvp(sys.argv[1], sys.argv[1:])
"""


@pytest.fixture
def project(tmp_path):
    """A user with an empty home, whose environment does nothing to keep Ray private."""
    project = Project(tmp_path, {"HOME": str(tmp_path / "home")})
    project.environment = {k: v for k, v in project.environment.items() if not k.startswith("RAY_")}
    (tmp_path / "home").mkdir()
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    return project


def test_smoke_scores_the_same_with_two_collectors(project, smoke_run):
    done = project.rlwm("train", "smoke", "cluster.collectors=2", "--out", "run")
    assert "Collector 2: process" in done.stderr
    assert RunFolder(project.path / "run").scores == RunFolder(smoke_run).scores


def test_ctrl_c_leaves_nothing_and_the_same_command_redoes_only_what_is_unfinished(project):
    sweep = ["sweep", "sweep.yaml", "--out", "out", "--cpus", "1"]
    project.arm("broken")
    project.arm("playing")
    with project.started(*sweep) as command:
        project.caught("playing", command)
        processes = psutil.Process(command.pid).children(recursive=True)
        assert "raylet" in [process.name() for process in processes if process.is_running()]
        assert project.states("out")["sturdy"] == "running"
        assert "Another sweep is running" in project.rlwm(*sweep, expect=2).stderr
        os.killpg(command.pid, signal.SIGINT)  # As a terminal does.
        assert command.wait(PATIENCE_SECONDS) == 130
        assert [process for process in processes if process.is_running()] == []
    assert RunFolder(project.path / "out/sturdy").record["state"] == "interrupted"

    assert "the joystick is unplugged" in project.rlwm(*sweep, expect=1).stdout
    assert project.states("out") == {"fragile": "failed", "sturdy": "done"}
    sturdy_log = (project.path / "out/sturdy.log").read_text()
    assert "Resuming" in sturdy_log

    (project.traps / "broken").unlink()
    last = project.rlwm(*sweep)
    assert "2 done" in last.stdout
    assert "Sweep: 2/2 runs, took" in last.stderr  # Runs overlap, so a rate would mislead.
    assert (project.path / "out/sturdy.log").read_text() == sturdy_log
    assert "Starting a private Ray" not in project.rlwm(*sweep).stderr
    assert not list((project.path / "home").glob("*ray*"))


def test_a_local_sweep_binds_and_connects_to_loopback_alone(project):
    # Without the namespace, a failure of this test would already have reached the network.
    isolate = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    strace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=bind,connect,sendto,sendmmsg"]
    tools = shutil.which("unshare") and shutil.which("strace")
    if not tools or subprocess.run([*isolate, *strace, "true"], capture_output=True).returncode:
        pytest.skip("needs strace, and the right to make a network namespace")
    done = project.run(
        *[*isolate, sys.executable, "-c", RAISE_LOOPBACK_THEN_RUN, *strace, "--output=trace.txt"],
        *[*RLWM, "sweep", "tiny.yaml", "runtime.device=cpu", "--out", "out"],
    )
    assert done.returncode == 0, done.stderr
    trace = (project.path / "trace.txt").read_text()
    calls = set(re.findall(r'(\w+)\(.*(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace))
    assert {call for call, _ in calls} >= {"bind", "connect"}
    assert {(call, address) for call, address in calls if address not in LOOPBACK} == set()
