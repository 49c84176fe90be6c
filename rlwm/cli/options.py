"""Arguments and options that several commands take."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def find_plugins_in_working_directory() -> None:
    """Let `my_module:Class` name a file that sits where the command was typed.

    Only commands that may run the user's code call this: a stranger's run folder could otherwise
    supply a module that some library tries to import.
    """
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # Last, so that it shadows no installed package.


def _allow_plugins(allowed: bool) -> bool:
    if allowed:
        find_plugins_in_working_directory()
    return allowed


RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="A run folder.")]
Overrides = Annotated[
    list[str] | None,
    typer.Argument(metavar="KEY=VALUE", help="Settings to change, such as env.game=pong seed=1."),
]
Iteration = Annotated[
    int | None,
    typer.Option(metavar="I", min=0, help="Use the run as it was after iteration I."),
]
Address = Annotated[
    str | None,
    typer.Option(
        "--address",
        metavar="ADDRESS",
        help="Run on the Ray cluster that this machine is a node of: `auto` or HOST:PORT.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
AllowPlugins = Annotated[
    bool,
    typer.Option(
        "--allow-plugins",
        help="Import the outside code (module:Class) that the run names. Only if you trust it.",
        callback=_allow_plugins,
    ),
]
