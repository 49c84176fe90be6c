"""`rlwm list`."""

from typing import Annotated, Literal

import typer

from rlwm.cli.output import print_table


def list_names(
    what: Annotated[
        Literal["games", "experiments", "models", "agents"],
        typer.Argument(metavar="WHAT", help="What to list."),
    ],
) -> None:
    """List the games, experiments, world models or agents."""
    from rlwm.core.registry import AGENTS, WORLD_MODELS
    from rlwm.envs.games import game_names
    from rlwm.evaluation.references import atari100k_games
    from rlwm.loop.catalog import shipped_experiments, summary

    if what == "games":
        benchmark = atari100k_games()
        print_table((game, "Atari 100k" if game in benchmark else "") for game in game_names())
    elif what == "experiments":
        print_table((name, summary(path)) for name, path in shipped_experiments().items())
    else:
        registry = WORLD_MODELS if what == "models" else AGENTS
        print_table((name, entry.summary) for name, entry in registry.entries.items())
