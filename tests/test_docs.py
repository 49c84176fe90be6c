"""The quick examples of the manual, run as a reader would type them."""

import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import typer

import rlwm
from rlwm.cli.main import app, main
from rlwm.runs.folder import RunFolder

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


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


@pytest.fixture
def examples(tmp_path, monkeypatch):
    """Saves the files of extending.md, and gives its commands: for the env, agent and models."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for text in blocks("extending.md", "python") + blocks("extending.md", "yaml"):
        Path(text.split()[1]).write_text(text)
    return blocks("extending.md", "sh")


def test_a_readers_own_agent(examples):
    run(examples[1])
    assert RunFolder("runs/agent").latest_checkpoint().arrays["agent/values"].any()
    assert main(["evaluate", "runs/agent"]) == 2


@pytest.mark.parametrize(
    ("example", "folder"),
    [(0, "runs/env"), (2, "runs/model"), pytest.param(3, "runs/recurrent", marks=pytest.mark.slow)],
)
def test_an_agent_learns_in_a_readers_own_env_and_model(examples, example, folder):
    run(examples[example])
    trained = rlwm.load(folder, allow_plugins=True)
    constant = [lambda features, a=a: np.full(len(features), a) for a in range(3)]
    baselines = [trained.evaluate(agent=agent).mean for agent in ("random", *constant)]
    assert trained.scores["mean"] > 15 > 2 * max(baselines)


@pytest.mark.parametrize("game", ["pong", "breakout"])
def test_a_trained_agent_of_the_checkout_plays_well(game):
    agent = rlwm.load(ROOT / "trained" / game)
    assert agent.scores == RunFolder(ROOT / "results" / "atari100k" / f"{game}-seed100").scores
    short = {"env.max_episode_frames": 2400}
    scores = [
        agent.evaluate(2, agent=player, overrides=short).mean for player in ("policy", "random")
    ]
    assert scores[0] > scores[1] + 8


def shown_commands():
    """Those with arguments, in code blocks or in backticks. A usage line has [brackets]."""
    text = "\n".join(page.read_text() for page in PAGES)
    lines = re.findall(r"^(?:rlwm|scripts/run) (.*)", "".join(text.split("```")[1::2]), re.M)
    lines += re.findall(r"`rlwm (\w+ [^-`][^`]*)`", text)
    return sorted({line for line in lines if " [-" not in line})


@pytest.mark.parametrize("line", shown_commands())
def test_a_shown_command_has_known_options_and_all_that_it_requires(line):
    name, *words = shlex.split(line, comments=True)
    typer.main.get_command(app).commands[name].make_context(name, words)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors(linked), f"{target}#{anchor}"


def test_the_map_of_the_code_names_files_that_exist():
    text = (ROOT / "docs" / "architecture.md").read_text()
    rows = re.findall(r"^\| `(\w+)/` \|.*\|(.*)\|$", text, re.MULTILINE)
    packages = {path.parent.name for path in ROOT.glob("rlwm/*/__init__.py")}
    assert {folder for folder, _ in rows} == packages
    for folder, files in rows:
        for name in re.findall(r"`([\w/]+)`", re.sub(r"\(.*?\)", "", files)):
            file = f"{name}__init__.py" if name.endswith("/") else f"{name}.py"
            assert (ROOT / "rlwm" / folder / file).exists(), f"{folder}/{name}"
    for path in re.findall(r"`(\w+/[\w/]+\.py)`", text):
        assert (ROOT / path).exists() or (ROOT / "rlwm" / path).exists(), path
