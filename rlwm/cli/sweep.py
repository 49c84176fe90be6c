"""`rlwm sweep`, `rlwm status` and `rlwm submit`."""

import logging
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rlwm.cli.options import Address, AsJson, Overrides, find_plugins_in_working_directory
from rlwm.cli.output import print_json, print_scores, print_table
from rlwm.cli.report import print_tuning_scores
from rlwm.core.errors import InputError, RunError
from rlwm.core.progress import counted

if TYPE_CHECKING:
    from rlwm.cluster.sweep import RunStatus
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
        typer.Option(
            metavar="N",
            min=1,
            help="CPUs to use on this machine. Default: all, or with --task one.",
        ),
    ] = None,
    prepare: Annotated[
        bool,
        typer.Option("--prepare", help="Only number the runs for --task, and print how many."),
    ] = False,
    task: Annotated[
        int | None,
        typer.Option(metavar="N", help="Train only run N, from 1, in this process with no Ray."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only check the sweep and list its runs.")
    ] = False,
) -> None:
    """Train many runs side by side, through Ray. The same command again redoes what is unfinished.

    With no --address it starts a private Ray on this machine, and stops it on exit. For a job
    array of Slurm or another scheduler, there are --prepare and --task.
    """
    from rlwm.api import checked_folder
    from rlwm.cluster.job_array import JobArray
    from rlwm.cluster.sweep import SweepFolder
    from rlwm.cluster.sweep_config import experiment_layers
    from rlwm.cluster.sweep_plan import of_variants, plan_sweep
    from rlwm.config.layers import override_layer
    from rlwm.runs.folder import RunFolder

    find_plugins_in_working_directory()
    runs = plan_sweep([*experiment_layers(experiment), override_layer(overrides or ())])
    folder = checked_folder(out, "--out").absolute()
    wanted = None if variants is None else [name.strip() for name in variants.split(",")]
    if prepare or task is not None:
        _check_alone(
            {
                "--task": task is not None,
                "--prepare": prepare,
                "--address": address is not None,
                "--stop-behind": stop_behind is not None,
                "--dry-run": dry_run,
            }
        )
        array = JobArray(runs, folder, wanted)
        if task is None:
            array.prepare()
            print(len(array.runs))
        elif scores := RunFolder(array.run_task(task, cpus or 1)).scores:
            print_scores(scores)
        return
    runs = of_variants(SweepFolder(folder).matched(runs), wanted)
    if dry_run:
        _describe(runs, folder)
    else:
        _run(runs, folder, address, cpus, stop_behind)


def _check_alone(options: dict[str, bool]) -> None:
    first, *others = (option for option, given in options.items() if given)
    if others:
        raise InputError(f"{first} does not go with {others[0]}. Leave one of them out.")


def _run(
    runs: Sequence["PlannedRun"],
    folder: Path,
    address: str | None,
    cpus: int | None,
    stop_behind: float | None,
) -> None:
    from rlwm.cluster.sweep import read_status, run_sweep
    from rlwm.evaluation.references import TUNING_GAMES
    from rlwm.report.statistics import GAMES_TO_JUDGE

    try:
        failed = run_sweep(runs, folder, address, cpus, stop_behind)
    except KeyboardInterrupt:
        log.info("Interrupted. The same command resumes the sweep in %s.", folder)
        raise
    print_status(read_status(folder))
    if failed:
        raise RunError(
            f"{len(failed)} of {counted(len(runs), 'run')} failed. Each has a log in {folder}. "
            "The same command tries them again, afresh if you change their settings."
        )
    games = {run.experiment.env.game for run in runs}
    if len(games) >= GAMES_TO_JUDGE and games <= TUNING_GAMES:
        print_tuning_scores(folder)
    command = f"rlwm report {shlex.quote(str(folder))}"
    log.info("\nTo compare the runs: %s", command)
    if any(run.experiment.evaluation.final_model_clips for run in runs):
        log.info("To compare their world models: %s --models", command)


def _describe(runs: Sequence["PlannedRun"], folder: Path) -> None:
    from rlwm.cluster.sweep import SweepFolder

    waiting, replaced = SweepFolder(folder).unfinished(runs)
    states = {run.name: "to redo" if run.name in replaced else "to do" for run in waiting}
    print_table(
        (
            run.name,
            states.get(run.name, "done"),
            " ".join(f"{k}={v}" for k, v in run.overrides.items() if f"{k}=" not in run.name),
        )
        for run in runs
    )
    log.info("%s, %d to do. Nothing was written.", counted(len(runs), "run"), len(waiting))


def status(
    folder: Annotated[
        str, typer.Argument(metavar="DIR", help="A sweep, a run, or a folder of those.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show each run's state, progress and latest score. A failed run shows its cause."""
    from rlwm.cluster.sweep import read_status
    from rlwm.config.layers import local_folder

    runs = read_status(local_folder(folder, "DIR"))
    if as_json:
        print_json({"runs": [run._asdict() for run in runs]})
    else:
        print_status(runs)


def print_status(runs: Sequence["RunStatus"]) -> None:
    from rlwm.report.records import printable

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


def submit(
    experiment: Annotated[
        str, typer.Argument(metavar="EXPERIMENT_OR_SWEEP", help="A YAML file or a shipped name.")
    ],
    overrides: Overrides = None,
    *,
    address: Annotated[
        str, typer.Option(metavar="URL", help="Ray's dashboard, such as http://127.0.0.1:8265.")
    ],
    out: Annotated[
        str, typer.Option(metavar="DIR", help="A folder that every node of the cluster mounts.")
    ],
    include: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Also send this file or folder. May be repeated."),
    ] = None,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="Print the job's id and return at once.")
    ] = False,
) -> None:
    """Run an experiment or a sweep on a Ray cluster, as a job.

    Sends the files it extends, your plug-in modules and this copy of rlwm. Prints the job's id,
    follows its log and exits with its result. The same command again resumes the work.
    """
    from rlwm.cluster import submit as jobs

    find_plugins_in_working_directory()
    job = jobs.submit(experiment, overrides or (), address, out, include or ())
    print(job.name, flush=True)
    advice = f"  follow it  {job.command('logs --follow')}\n  stop it    {job.command('stop')}"
    if no_wait:
        log.info("Submitted.\n%s", advice)
        return
    try:
        job.follow()
    except KeyboardInterrupt:
        log.info("No longer following. The job goes on.\n%s", advice)
        raise
