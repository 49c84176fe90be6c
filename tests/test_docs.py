"""The quick examples of the manual, run as a reader would type them."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from rlwm.cli.main import main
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


def test_a_readers_own_agent(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("bandit.py").write_text(blocks("extending.md", "python")[0])
    run(blocks("extending.md", "sh")[-1])
    assert RunFolder("runs/bandit").latest_checkpoint().arrays["agent/values"].any()
    assert main(["evaluate", "runs/bandit"]) == 2


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
