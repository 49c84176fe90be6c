"""What a run was computed with."""

import contextlib
import json
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import rlwm

_PACKAGES = ("tensorflow", "keras", "numpy", "gymnasium", "ale-py", "numba")
# `rlwm submit` leaves this in the copy of the package that it uploads, which has no history.
REVISION_FILE = "REVISION"


def versions() -> dict[str, str]:
    found = {"rlwm": rlwm.__version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def revision() -> str | None:
    """The git commit of the code, with `-dirty` if it was edited. None for a released wheel."""
    package = Path(rlwm.__file__).parent
    if (package / REVISION_FILE).is_file():
        return (package / REVISION_FILE).read_text() or None
    checkout = package.parent
    with contextlib.suppress(OSError, subprocess.SubprocessError, metadata.PackageNotFoundError):
        if (checkout / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            return subprocess.check_output(
                command, cwd=checkout, text=True, stderr=subprocess.DEVNULL, timeout=10
            ).strip()
        origin = json.loads(metadata.distribution("rlwm").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None


def peak_memory_bytes() -> int | None:
    """The most that this process has held in RAM. Windows does not say."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
