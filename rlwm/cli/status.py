"""`rlwm status`."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from rlwm.cli.options import AsJson
from rlwm.cli.output import print_json, print_table

if TYPE_CHECKING:
    from rlwm.cluster.status import RunStatus


def status(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="A sweep, a run, or a folder of those.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show each run's state, progress and latest score. A failed run shows its cause."""
    from rlwm.cluster.status import read_status
    from rlwm.loop.layers import local_folder

    runs = read_status(local_folder(folder, "DIR"))
    if as_json:
        print_json({"runs": [run._asdict() for run in runs]})
    else:
        print_status(runs)


def print_status(runs: Sequence["RunStatus"]) -> None:
    from rlwm.evaluation.report.records import printable

    header = ("run", "state", "iteration", "real steps", "score", "")
    print_table([header, *([printable(cell) for cell in _row(run)] for run in runs)], "<<<>><")
    states = Counter(run.state for run in runs)
    print("\n" + printable(", ".join(f"{count:,} {state}" for state, count in states.items())))
    for run in runs:
        if run.error:
            lines = f"{run.name}: {run.error}".splitlines()
            print("\n" + "\n  ".join(map(printable, lines)))


def _row(run: "RunStatus") -> tuple[str, ...]:
    if run.iteration is None:
        return (run.name, run.state, "", "", "", "")
    phase = "" if run.phase == "end" else f" {run.phase}"
    return (
        run.name,
        run.state,
        f"{run.iteration}/{run.iterations}{phase}",
        f"{run.real_steps or 0:,}",
        "" if run.score is None else f"{run.score:,.2f}",
        run.score_kind or "",
    )
