"""Runs whatever is unfinished of a sweep."""

import contextlib
import logging
from collections.abc import Sequence
from pathlib import Path

from rlwm.cluster.connection import connected
from rlwm.cluster.sweep_folder import SweepFolder
from rlwm.cluster.sweep_plan import PlannedRun
from rlwm.core import progress
from rlwm.loop.resuming import has_work
from rlwm.loop.run_folder import RunFolder

log = logging.getLogger(__name__)


def unfinished(runs: Sequence[PlannedRun], out: Path) -> list[PlannedRun]:
    """Raises if `out` holds something that the sweep cannot continue."""
    SweepFolder(out).check_usable()
    return [run for run in runs if has_work(run.experiment, RunFolder(out / run.name))]


def run_sweep(
    runs: Sequence[PlannedRun], out: Path, address: str | None = None, cpus: int | None = None
) -> list[str]:
    """Returns the names of the runs that failed. One failure does not stop the others."""
    folder, waiting = SweepFolder(out), unfinished(runs, out)
    finished = len(runs) - len(waiting)
    log.info("%d of %d runs are finished.", finished, len(runs))
    if not waiting:
        if not folder.exists:
            folder.record_plan(runs)
        return []
    failed = []
    with connected(address, cpus=cpus):
        from rlwm.cluster import run_tasks, storage

        assignments = [
            run_tasks.Assignment(run.experiment, out / run.name, folder.log_file(run.name))
            for run in waiting
        ]
        run_tasks.check_capacity(assignments)
        with (
            storage.shared_folder(out) as marker,
            folder.locked(),
            contextlib.closing(run_tasks.outcomes(assignments, marker)) as outcomes,
            progress.task("Sweep", len(runs), "runs", finished, steady=False) as advance,
        ):
            folder.record_plan(runs)
            log.info("Each run logs to %s. `rlwm status` shows them all.", folder.log_file("NAME"))
            for assignment, error in outcomes:
                name = assignment.folder.name
                if error is None:
                    log.info("%s is done.", name)
                else:
                    log.warning("%s failed: %s", name, error)
                    folder.record_failure(name, str(error))
                    failed.append(name)
                advance(1)
    return failed
