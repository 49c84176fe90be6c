"""Runs on the cluster, in the process that starts a submitted job."""

import os
import sys
from pathlib import Path


def put_rays_python_first() -> None:
    """A job is a shell command, whose `python` may not be the one that Ray was installed in."""
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
