"""`rlwm evaluate`."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from rlwm.cli.options import AllowPlugins, AsJson, RunFolder
from rlwm.cli.output import print_json
from rlwm.cli.scores import print_learning_curve, print_scores
from rlwm.core.errors import InputError


def evaluate(
    run: RunFolder,
    episodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Whole games to play.")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="S", min=0, help="The same seed gives the same scores.")
    ] = None,
    temperature: Annotated[
        float | None,
        typer.Option(metavar="T", min=0, help="1 samples the policy; 0 takes its best action."),
    ] = None,
    iteration: Annotated[
        str | None,
        typer.Option(
            metavar="I|all", help="Score the agent as it was after iteration I, or after each."
        ),
    ] = None,
    agent: Annotated[
        Literal["policy", "random"], typer.Option(help="Who plays: the trained policy, or chance.")
    ] = "policy",
    video: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Film the first episode, as .webm, .webp or .gif."),
    ] = None,
    as_json: AsJson = False,
    allow_plugins: AllowPlugins = False,
) -> None:
    """Score a run's agent on the real game.

    Options that are left out come from the run's `evaluation` settings. The run is not changed.
    """
    from rlwm.api import load

    if temperature is not None and not math.isfinite(temperature):
        raise InputError(f"--temperature must be a finite number, not {temperature}.")
    if iteration is not None and not re.fullmatch(r"all|[0-9]{1,9}", iteration):
        raise InputError(f"--iteration takes a number, such as 3, or `all`, not {iteration!r}.")
    if iteration == "all" and video is not None:
        raise InputError("--video films one agent. Give --iteration a number, or leave it out.")

    def scores_at(number: int | None) -> dict[str, Any]:
        opened = load(run, iteration=number, allow_plugins=allow_plugins)
        scores = opened.evaluate(
            episodes=episodes, seed=seed, temperature=temperature, agent=agent, video=video
        )
        return scores.to_dict()

    if iteration == "all":
        numbers = load(run, allow_plugins=allow_plugins).iterations
        if not numbers:
            raise InputError(f"{run} holds no finished iteration. Leave out --iteration.")
        curve = [scores_at(number) | {"iteration": number} for number in numbers]
        (print_json if as_json else print_learning_curve)(curve)
        return
    scores = scores_at(None if iteration is None else int(iteration))
    if as_json:
        print_json(scores)
    else:
        print_scores(scores, player="this agent" if agent == "policy" else f"{agent} play")
