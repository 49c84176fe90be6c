"""The process that owns a private Ray. See `rlwm.cluster.private`, which starts it.

It prints Ray's address and lives until its stdin closes, as also happens when its parent is
killed. It then ends every process under it and deletes Ray's files.
"""

import contextlib
import ctypes
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

import psutil

from rlwm.core.runtime import available_cores

_PR_SET_CHILD_SUBREAPER = 36
_SECONDS_TO_DIE = 20


def keep(scratch: Path, options: dict[str, Any]) -> None:
    if not (Path.home() / "ray_bootstrap_config.yaml").is_file():
        sys.exit("Start this through rlwm.cluster.private, which keeps Ray off the network.")
    if sys.platform == "linux":
        # Orphaned workers become our children, so that none can slip away.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    to_parent = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    watcher = threading.Thread(target=_end_with_parent, args=(scratch,), daemon=True)
    watcher.start()
    try:
        print(json.dumps(_start_ray(options)), file=to_parent, flush=True)
    except BaseException:
        _kill_descendants()
        raise
    watcher.join()


def _start_ray(options: dict[str, Any]) -> dict[str, Any]:
    import ray
    from ray._private.utils import get_num_cpus

    # Ray heeds a container's CPU limit, but not the affinity that taskset or Slurm sets.
    cores = max(1, min(available_cores(), get_num_cpus()))
    context: Any = ray.init(
        address="local",
        **{"num_cpus": cores, "include_dashboard": False, "log_to_driver": False, **options},
    )
    return {"address": context.address_info["gcs_address"], "dashboard": context.dashboard_url}


def _end_with_parent(scratch: Path) -> NoReturn:
    while os.read(0, 1):
        pass
    _kill_descendants()
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def _kill_descendants() -> None:
    """Nothing of a private Ray is worth a graceful end: runs keep their own checkpoints."""
    deadline = time.monotonic() + _SECONDS_TO_DIE
    while (processes := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
        psutil.wait_procs(processes, timeout=0.2)


if __name__ == "__main__":
    keep(Path(sys.argv[1]), json.loads(sys.argv[2]))
