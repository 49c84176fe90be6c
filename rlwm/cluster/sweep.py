"""A sweep's folder: doing what is unfinished in it, and reading how its runs are doing.

It holds sweep.json, and for each run a folder NAME and a file NAME.log.
"""

import contextlib
import functools
import itertools
import json
import logging
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rlwm.cluster.connection import connected
from rlwm.cluster.sweep_config import key_path
from rlwm.cluster.sweep_plan import PlannedRun
from rlwm.config.layers import value_at
from rlwm.core import progress
from rlwm.core.errors import InputError
from rlwm.core.files import write_json
from rlwm.evaluation.references import TUNING_GAMES
from rlwm.report.sources import find_runs
from rlwm.report.statistics import GAMES_TO_JUDGE, plainly_behind
from rlwm.runs.folder import RunFolder
from rlwm.runs.lock import FolderLock
from rlwm.runs.resuming import BUDGETS, has_work

log = logging.getLogger(__name__)


FORMAT_VERSION = 1
# The best that a run has, before its final score.
_SCORE_KEYS = {"interim": "evaluation/mean", "training": "real/score"}
_FOLDERS_OF_A_PATH = re.compile(r"""(?<![^\s'"(=\[])(/[^\s/'"]+)+/""")


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._index = path / "sweep.json"
        self.tasks_path = path / "tasks.json"
        self.lock = FolderLock(
            path / ".sweep.lock",
            f"Another sweep is running in {path}. Follow it with `rlwm status`, or stop it first.",
        )

    @property
    def exists(self) -> bool:
        return self._index.is_file()

    def log_file(self, name: str) -> Path:
        return self.path / f"{name}.log"

    def entries(self) -> list[dict[str, Any]]:
        """`name`, `variant` and `overrides` of each run, and the `error` that ended it, if any."""
        if not self.exists:
            return []
        try:
            index = json.loads(self._index.read_text(encoding="utf-8"))
            if index["format_version"] <= FORMAT_VERSION:
                return [{**entry, "name": str(entry["name"])} for entry in index["runs"]]
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(
                f"{self._index} is damaged ({error!r}). Delete it and run the sweep again, which "
                "keeps the finished runs."
            ) from None
        raise InputError(f"{self._index} was written by a newer rlwm. Upgrade rlwm to use it.")

    def matched(self, runs: Sequence[PlannedRun]) -> list[PlannedRun]:
        """`runs`, where each that is already here under another name has that name.

        A name changes when the sweep gains an axis or variants, and the work must not be redone.
        """
        listed = {entry["name"]: entry for entry in self.entries()}
        absent = [index for index, run in enumerate(runs) if not (self.path / run.name).exists()]
        others = self._unplanned(runs) if absent else {}
        matched = list(runs)
        for same_variant, index in itertools.product((True, False), absent):
            run = matched[index]
            if not others or run is not runs[index]:
                continue
            wanted = run.experiment.model_dump()
            for name, stored in others.items():
                entry = listed.get(name, {})
                keys = ["seed", "env.game", "env.id", *run.overrides, *entry.get("overrides", ())]
                if same_variant:  # It is then resumed, extended or refused as if it had the name.
                    is_it = entry.get("variant", "") == run.variant and _agree(stored, wanted, keys)
                else:
                    is_it = _agree(stored, wanted, [*keys, *BUDGETS]) and self._resumes(run, name)
                if is_it:
                    matched[index] = run._replace(name=name)
                    del others[name]
                    break
        return matched

    def _unplanned(self, runs: Sequence[PlannedRun]) -> dict[str, dict[str, Any]]:
        """The settings of each run here that is not named in `runs`."""
        names = {run.name for run in runs}
        plugins = {name for run in runs for name in run.experiment.plugins}
        found = {}
        for folder in (RunFolder(path.parent) for path in sorted(self.path.glob("*/run.json"))):
            with contextlib.suppress(InputError):  # `rlwm status` names a damaged one.
                if folder.path.name not in names:
                    config = folder.config(allow_plugins=set(folder.plugins) <= plugins)
                    found[folder.path.name] = config.model_dump()
        return found

    def _resumes(self, run: PlannedRun, name: str) -> bool:
        try:
            has_work(run.experiment, RunFolder(self.path / name))
        except InputError:
            return False
        return True

    def check_not_a_run(self) -> None:
        if RunFolder(self.path).exists:
            raise InputError(f"{self.path} holds a single run. Give the sweep another --out.")

    def unfinished(
        self, runs: Sequence[PlannedRun], *, locked_by_us: bool = False
    ) -> tuple[list[PlannedRun], list[str]]:
        """The runs with work to do, and the names of those among them that must start afresh.

        Changing the settings of a failed run is how it is mended, so it starts afresh, as does the
        rest of its variant. Any other run that cannot be resumed is refused.
        """
        self.check_not_a_run()
        if self.exists and not locked_by_us:
            self.entries()
            with self.lock.held():
                pass
        waiting, refusals = [], []
        for run in runs:
            try:
                if has_work(run.experiment, RunFolder(self.path / run.name)):
                    waiting.append(run)
            except InputError as error:
                waiting.append(run)
                refusals.append((run, error))
        errors = self.errors() if refusals else {}
        states = {
            run.name: _state(self.path / run.name, errors.get(run.name)) for run, _ in refusals
        }
        mended = {run.variant for run, _ in refusals if states[run.name] == "failed"} - {None}
        for run, refusal in refusals:
            follows = run.variant in mended and states[run.name] in ("done", "interrupted")
            if states[run.name] != "failed" and not follows:
                raise refusal
        return waiting, list(states)

    def set_aside(self, names: Sequence[str]) -> None:
        """Free these names for new runs. The old runs stay, beside them."""
        for name in names:
            spare = (f"{name}.replaced-{number}" for number in itertools.count(1))
            kept = next(new for new in spare if not (self.path / new).exists())
            (self.path / name).rename(self.path / kept)
            with contextlib.suppress(FileNotFoundError):
                self.log_file(name).rename(self.log_file(kept))
            log.info("%s starts afresh. The run that was there is now %s.", name, kept)

    def errors(self) -> dict[str, str]:
        return {
            entry["name"]: str(entry["error"]) for entry in self.entries() if entry.get("error")
        }

    def record_plan(self, runs: Sequence[PlannedRun]) -> None:
        """Started runs of an earlier plan stay listed, so that no report loses them."""
        earlier = {
            entry["name"]: entry
            for entry in self.entries()
            if RunFolder(self.path / entry["name"]).exists
        }
        planned = {
            run.name: {"name": run.name, "variant": run.variant, "overrides": run.overrides}
            for run in runs
        }
        self.tasks_path.unlink(missing_ok=True)  # It numbered the earlier plan.
        self._write([*planned.values(), *(earlier[n] for n in earlier if n not in planned)])

    def record_failure(self, name: str, error: str | None) -> None:
        """For a run that never opened its folder, or was killed. None forgets an earlier one."""
        if error:  # The file is shared with the results, so it names no folder of this machine.
            error = error.replace(f"{self.path.absolute()}/", "").replace(f"{Path.home()}/", "/")
            error = _FOLDERS_OF_A_PATH.sub(".../", error)
        self._write([e | {"error": error} if e["name"] == name else e for e in self.entries()])

    def _write(self, entries: list[dict[str, Any]]) -> None:
        write_json(self._index, {"format_version": FORMAT_VERSION, "runs": entries})


def _agree(first: dict[str, Any], second: dict[str, Any], keys: Sequence[str]) -> bool:
    return all(value_at(first, path) == value_at(second, path) for path in map(key_path, keys))


def _state(path: Path, error: str | None) -> str:
    """A run's state, given the `error` that its sweep recorded."""
    state = RunFolder(path).state
    return "failed" if error and state == "interrupted" else state


def run_sweep(
    runs: Sequence[PlannedRun],
    out: Path,
    address: str | None = None,
    cpus: int | None = None,
    stop_behind: float | None = None,
) -> list[str]:
    """Returns the names of the runs that failed. One failure does not stop the others.

    A variant whose tuning score falls under `stop_behind` times another's is stopped.
    """
    if stop_behind is not None:
        _check_tuning_games(runs)
    folder = SweepFolder(out)
    waiting, replaced = folder.unfinished(runs)
    if replaced:
        with folder.lock.held():
            folder.set_aside(replaced)
    finished = len(runs) - len(waiting)
    log.info("%d of %d runs are finished.", finished, len(runs))
    dropped: set[str] = set()
    if stop_behind is not None:
        dropped |= _behind(runs, out, stop_behind, dropped)
        # Game by game, so that the variants have the same games to be compared on.
        points = list(dict.fromkeys(map(_point, runs)))
        waiting = [run for run in waiting if run.name not in dropped]
        waiting.sort(key=lambda run: points.index(_point(run)))
    if not waiting:
        with folder.lock.held():  # Finished runs may belong to other variants now.
            folder.record_plan(runs)
        return []
    failed = []
    with connected(address, cpus=cpus):
        from rlwm.cluster import tasks

        sizes = tasks.sized([run.experiment for run in waiting])
        work = [
            tasks.Task(run.experiment, out / run.name, bundles, folder.log_file(run.name))
            for run, bundles in zip(waiting, sizes, strict=True)
        ]
        with (
            tasks.shared_folder(out) as marker,
            folder.lock.held(),
            contextlib.closing(tasks.outcomes(work, marker, dropped)) as outcomes,
            progress.task("Sweep", len(runs), "runs", finished, steady=False) as advance,
        ):
            folder.record_plan(runs)
            log.info("Each run logs to %s. `rlwm status` shows them all.", folder.log_file("NAME"))
            for task, error in outcomes:
                name = task.folder.name
                if error is None:
                    log.info("%s is done.", name)
                else:
                    log.warning("%s failed: %s", name, error)
                    folder.record_failure(name, str(error))
                    failed.append(name)
                if stop_behind is not None:
                    dropped |= _behind(runs, out, stop_behind, dropped)
                advance(1)
    return failed


def _check_tuning_games(runs: Sequence[PlannedRun]) -> None:
    games = {run.experiment.env.label for run in runs}
    if others := sorted(games - TUNING_GAMES):
        raise InputError(
            f"--stop-behind goes by the tuning score, but {others[0]} is not a tuning game. "
            "Extend the sweep `tuning`, or leave the option out."
        )
    if len(games) <= GAMES_TO_JUDGE:
        raise InputError(
            f"--stop-behind judges by {GAMES_TO_JUDGE} games, so it would stop nothing in a sweep "
            f"of {len(games)}. Add games, or leave the option out."
        )


def _behind(runs: Sequence[PlannedRun], out: Path, share: float, dropped: set[str]) -> set[str]:
    """The unfinished runs of the variants that are plainly behind. New ones are logged."""
    scores: dict[str, dict[tuple[str, int], float]] = defaultdict(dict)
    left: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        folder = RunFolder(out / run.name)
        if folder.state == "done" and (final := folder.scores):
            scores[_variant(run)][_point(run)] = final["mean"]
        else:
            left[_variant(run)].add(run.name)
    names = set()
    for variant in sorted(plainly_behind(scores, share)):
        if left[variant] - dropped:
            log.info("%s is plainly behind, so its other runs are stopped.", variant)
        names |= left[variant]
    return names


def _point(run: PlannedRun) -> tuple[str, int]:
    return run.experiment.env.label, run.experiment.seed


def _variant(run: PlannedRun) -> str:
    """All that sets a run apart but its game and its seed."""
    swept = [f"{k}={v}" for k, v in run.overrides.items() if k not in ("env.game", "seed")]
    return ",".join(filter(None, [run.variant, *swept]))


class RunStatus(NamedTuple):
    name: str
    state: str
    iteration: int | None = None
    iterations: int | None = None
    phase: str | None = None
    real_steps: int | None = None
    score: float | None = None
    score_kind: str | None = None
    error: str | None = None


def read_status(path: Path) -> list[RunStatus]:
    """Of every run under `path`, which is a sweep, a run, or a folder of those."""
    found = [run.path for run in find_runs(path)] if path.is_dir() else []
    if not found:
        raise InputError(f"{path} holds no sweep and no run. Give the folder that --out named.")
    errors_in = functools.cache(lambda folder: SweepFolder(folder).errors())
    statuses = []
    for run in found:
        name = path.resolve().name if run == path else os.path.relpath(run, path)
        try:
            statuses.append(_status(name, RunFolder(run), errors_in(run.parent).get(run.name)))
        except (InputError, OSError, KeyError, TypeError, ValueError) as error:
            # One damaged folder must not hide the others.
            cause = str(error) if isinstance(error, InputError) else f"Cannot read it: {error!r}"
            statuses.append(RunStatus(name, "failed", error=cause))
    return statuses


def _status(name: str, run: RunFolder, error: str | None) -> RunStatus:
    state = _state(run.path, error)
    if state == "pending":
        if any(p.exists() for p in (run.config_path, run.scores_path, run.checkpoints.folder)):
            error = "It has lost its run.json. Restore that from a copy."
        return RunStatus(name, "failed" if error else state, error=error)
    record = run.record
    error = (error if state == "failed" else None) or record.get("error")
    files = (run.config_path, run.scores_path) if state == "done" else ()
    if lost := [file.name for file in files if not file.exists()]:
        error = f"It has lost its {' and '.join(lost)}. Restore that from a copy."
    counters = (record.get(key) for key in ("iteration", "iterations", "phase", "real_steps"))
    return RunStatus._make([name, state, *counters, *_latest_score(run), error])


def _latest_score(run: RunFolder) -> tuple[float | None, str | None]:
    if (final := run.scores) is not None:
        return float(final["mean"]), "final"
    for row in reversed(run.metrics):
        for kind, key in _SCORE_KEYS.items():
            if row.get(key) is not None:
                return float(row[key]), kind
    return None, None
