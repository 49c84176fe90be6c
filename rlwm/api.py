"""`rlwm.train` and `rlwm.load`."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlwm.core import progress
from rlwm.core.errors import InputError
from rlwm.loop.config import Experiment
from rlwm.loop.layers import local_folder
from rlwm.loop.loading import load_experiment

if TYPE_CHECKING:
    from rlwm.loop.saved_run import Run

log = logging.getLogger(__name__)


def train(
    experiment: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str] = (),
    *,
    out: str | Path | None = None,
) -> "Run":
    """Train an agent, or resume the run in `out`, and return the finished run.

    `experiment` is a shipped name, the path of a YAML file, or a mapping like such a file's.
    `overrides` is `{"env.game": "pong"}` or `["env.game=pong"]`. `out` defaults to
    `runs/NAME-GAME-seedN`. Raises `InputError` for bad settings and `RunError` if training fails.
    """
    config = load_experiment(experiment, overrides)
    return train_into(run_folder(out, experiment, config), config)


def load(run: str | Path, *, iteration: int | None = None, allow_plugins: bool = False) -> "Run":
    """Open a run folder, at its latest checkpoint or at the end of `iteration`.

    A run that names code from outside rlwm is refused unless `allow_plugins` is set, because
    importing that code executes it.
    """
    from rlwm.loop.saved_run import Run

    return Run(checked_folder(run, "run"), iteration=iteration, allow_plugins=allow_plugins)


def train_into(folder: Path, config: Experiment, address: str | None = None) -> "Run":
    from rlwm.cluster.training import train_here, train_on_cluster
    from rlwm.loop.estimates import estimate

    with progress.display():
        log.info("%s", estimate(config).summary())
        if address is None:
            train_here(config, folder)
        else:
            train_on_cluster(config, folder, address)
    return load(folder, allow_plugins=True)  # The caller named its plug-ins, if it has any.


def run_folder(
    out: str | Path | None, experiment: str | Path | Mapping[str, Any], config: Experiment
) -> Path:
    """`out`, or else a name that the same command arrives at again, and so resumes."""
    if out is not None:
        return checked_folder(out, "out")
    name = "experiment" if isinstance(experiment, Mapping) else Path(experiment).stem
    game = config.env.label.rpartition(":")[2]
    return checked_folder(
        Path("runs", re.sub(r"[^\w.-]+", "_", f"{name}-{game}-seed{config.seed}")), "out"
    )


def checked_folder(folder: str | Path, what: str) -> Path:
    """`folder` if it is, or could become, a local folder. `what` names it in errors."""
    absolute = local_folder(folder, what)
    try:
        existing = next(path for path in (absolute, *absolute.parents) if path.exists())
    except OSError as error:
        raise InputError(f"{what}: cannot use {folder} ({error.strerror}).") from None
    if not existing.is_dir():
        raise InputError(f"{what}: {existing} is a file. Give a folder.")
    return absolute if str(folder).startswith("~") else Path(folder)
