import logging
import os
import pty
import subprocess
import sys

import pytest

from rlwm.core import progress


def test_a_pipe_gets_plain_lines_with_rate_and_time_left(monkeypatch, capsys):
    now = 0.0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    with progress.display(), progress.task("Dreaming", 100, "steps", done=20) as advance:
        now = 1.0
        advance(10)  # Too soon for a line.
        now = 20.0
        advance(30)  # 40 new steps in 20 s, and 40 to go.
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.splitlines() == [
        "Dreaming: 60/100 steps, 2/s, 20 s left",
        "Dreaming: 60/100 steps, 2/s, took 20 s",
    ]


def test_unsteady_work_promises_no_time(monkeypatch, capsys):
    now = 0.0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    with progress.display(), progress.task("Evaluating", 30, "episodes", steady=False) as advance:
        now = 20.0
        advance(1)
    assert capsys.readouterr().err.splitlines() == [
        "Evaluating: 1/30 episodes",
        "Evaluating: 1/30 episodes, took 20 s",
    ]


def test_finished_work_is_announced_once(monkeypatch, capsys):
    now = 0.0
    monkeypatch.setattr(progress.time, "monotonic", lambda: now)
    with progress.display(), progress.task("Dreaming", 40, "steps") as advance:
        now = 20.0
        advance(40)
    assert capsys.readouterr().err == "Dreaming: 40/40 steps, 2/s, took 20 s\n"


def test_nothing_shows_outside_a_display(capsys):
    with progress.task("Dreaming", 1, "steps") as advance:
        advance(1)
    assert capsys.readouterr().err == ""


def test_nested_displays_print_a_message_once(capsys):
    with progress.display(), progress.display():
        logging.getLogger("rlwm.anything").warning("no rewards")
    assert capsys.readouterr().err == "Warning: no rewards\n"


def test_a_terminal_gets_a_bar():
    code = (
        "from rlwm.core import progress\n"
        "with progress.display(), progress.task('Dreaming', 4, 'steps', done=2): pass"
    )
    reader, terminal = pty.openpty()
    environment = {"TERM": "xterm", "PYTHONUTF8": "1"}
    subprocess.run([sys.executable, "-c", code], stderr=terminal, env=environment, check=True)
    shown = os.read(reader, 10_000).decode()
    os.close(reader)
    os.close(terminal)
    assert "━" in shown
    assert "2/4 steps" in shown


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0.31, "0.3 s"), (59.7, "1 min 0 s"), (3725, "1 h 2 min"), (90_000, "1 d 1 h")],
)
def test_durations(seconds, text):
    assert progress.duration(seconds) == text
