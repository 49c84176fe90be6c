"""`rlwm sweep`."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlwm.cli.options import Address, Overrides, find_plugins_in_working_directory
from rlwm.cli.output import counted, print_table
from rlwm.cli.report import print_tuning_scores
from rlwm.cli.status import print_status
from rlwm.core.errors import RunError

if TYPE_CHECKING:
    from rlwm.cluster.sweep_plan import PlannedRun

log = logging.getLogger(__name__)


def sweep(
    experiment: Annotated[
        str, typer.Argument(metavar="SWEEP", help="A YAML file with a grid, or a shipped name.")
    ],
    overrides: Overrides = None,
    *,
    out: Annotated[str, typer.Option(metavar="DIR", help="Gets a folder for each run.")],
    variants: Annotated[
        str | None, typer.Option(metavar="A,B", help="Run only these variants for now.")
    ] = None,
    stop_behind: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE",
            min=0,
            max=1,
            help="Stop a variant whose tuning score on six or more games is under this share of "
            "another's, such as 0.8.",
        ),
    ] = None,
    address: Address = None,
    cpus: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="CPUs to use on this machine. Default: all."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check the sweep and list its runs.")
    ] = False,
) -> None:
    """Train many runs side by side, through Ray. The same command again redoes what is unfinished.

    With no --address it starts a private Ray on this machine, and stops it on exit.
    """
    from rlwm.api import checked_folder
    from rlwm.cluster.sweep_plan import of_variants, plan_sweep
    from rlwm.loop.catalog import find_experiment
    from rlwm.loop.layers import file_layers, override_layer

    find_plugins_in_working_directory()
    runs = plan_sweep([*file_layers(find_experiment(experiment)), override_layer(overrides or ())])
    if variants is not None:
        runs = of_variants(runs, [name.strip() for name in variants.split(",")])
    folder = checked_folder(out, "--out").absolute()
    if dry_run:
        _describe(runs, folder)
    else:
        _run(runs, folder, address, cpus, stop_behind)


def _run(
    runs: Sequence["PlannedRun"],
    folder: Path,
    address: str | None,
    cpus: int | None,
    stop_behind: float | None,
) -> None:
    from rlwm.cluster.status import read_status
    from rlwm.cluster.sweep import run_sweep
    from rlwm.evaluation.tuning import GAMES_TO_JUDGE, TUNING_GAMES

    try:
        failed = run_sweep(runs, folder, address, cpus, stop_behind)
    except KeyboardInterrupt:
        log.info("Interrupted. The same command resumes the sweep in %s.", folder)
        raise
    print_status(read_status(folder))
    if failed:
        raise RunError(
            f"{len(failed)} of {counted(len(runs), 'run')} failed. Each has a log in {folder}. "
            "The same command tries them again."
        )
    games = {run.experiment.env.game for run in runs}
    if len(games) >= GAMES_TO_JUDGE and games <= TUNING_GAMES:
        print_tuning_scores(folder)
    command = f"rlwm report {shlex.quote(str(folder))}"
    log.info("\nTo compare the runs: %s", command)
    if any(run.experiment.evaluation.final_model_clips for run in runs):
        log.info("To compare their world models: %s --models", command)


def _describe(runs: Sequence["PlannedRun"], folder: Path) -> None:
    from rlwm.cluster.sweep import unfinished

    waiting = {run.name for run in unfinished(runs, folder)}
    print_table(
        (
            run.name,
            "to do" if run.name in waiting else "done",
            " ".join(f"{k}={v}" for k, v in run.overrides.items() if f"{k}=" not in run.name),
        )
        for run in runs
    )
    log.info("%s, %d to do. Nothing was written.", counted(len(runs), "run"), len(waiting))
