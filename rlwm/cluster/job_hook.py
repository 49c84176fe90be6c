"""Runs on the cluster, in the process that starts a submitted job."""

import os
import sys
from pathlib import Path

HEAD_ADDRESS_VARIABLE = "RLWM_JOB_HEAD_ADDRESS"


def prepare_environment() -> None:
    import ray

    # A job is a shell command, whose `python` may not be the one that Ray was installed in.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    # Ray finds a job's RAY_ADDRESS by scanning processes, and may pick another Ray on the machine.
    os.environ[HEAD_ADDRESS_VARIABLE] = ray.get_runtime_context().gcs_address
