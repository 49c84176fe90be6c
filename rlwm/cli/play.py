"""`rlwm play`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from rlwm.cli.options import AllowPlugins, Iteration, RunFolder


def play(
    run: RunFolder,
    view: Annotated[Literal["both", "dream", "real"], typer.Option(help="Where to play.")] = "both",
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record to a .webm, .webp or .gif file.")
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(metavar="F", min=1, max=240, help="Steps a second. Default: the game's own."),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="S", min=0, help="Decides the games and the dream's chance.")
    ] = 0,
    iteration: Iteration = None,
    allow_plugins: AllowPlugins = False,
) -> None:
    """Play in a run's dream, the real game, or both side by side. The window lists the keys."""
    from rlwm.api import load

    opened = load(run, iteration=iteration, allow_plugins=allow_plugins)
    opened.play(view, video=video, fps=fps, seed=seed)
