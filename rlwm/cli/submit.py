"""`rlwm submit`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from rlwm.cli.options import Overrides, find_plugins_in_working_directory

log = logging.getLogger(__name__)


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
