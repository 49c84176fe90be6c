"""Install rlwm and its pinned dependencies into .venv, unless that is already done.

Uses the standard library alone. Everything it prints goes to stderr.
"""

import argparse
import fcntl
import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
LOCK = VENV / "set-up.lock"
# Present from the start of a new environment until its first installation succeeds.
UNFINISHED = VENV / "set-up.unfinished"


def set_up(dev: bool) -> None:
    if is_current(dev):
        return
    VENV.mkdir(exist_ok=True)
    with LOCK.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("Waiting for another set-up of .venv to end.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if is_current(dev):
            return
        wanted = fingerprint()
        if UNFINISHED.exists() or not PYTHON.exists():
            create_environment(lock.fileno())
        install(dev, lock.fileno())
        UNFINISHED.unlink(missing_ok=True)
        for done in {False, dev}:
            stamp(done).write_text(wanted)


def is_current(dev: bool) -> bool:
    return PYTHON.exists() and stamp(dev).exists() and stamp(dev).read_text() == fingerprint()


def stamp(dev: bool) -> Path:
    return VENV / ("set-up.dev" if dev else "set-up.run")


def fingerprint() -> str:
    """Changes with the dependencies, and when the checkout moves."""
    declared = [(ROOT / name).read_bytes() for name in ("setup.cfg", "constraints.txt")]
    return hashlib.sha256(b"\0".join([bytes(ROOT), *declared])).hexdigest()


def create_environment(lock: int) -> None:
    """Start afresh, because a pip that was killed can leave half a package behind."""
    say(f"Creating {VENV}.")
    base_python = Path(sys.executable).resolve()  # It may be reached through the old .venv.
    UNFINISHED.touch()
    for entry in set(VENV.iterdir()) - {LOCK, UNFINISHED}:
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry)
        else:
            entry.unlink()
    if not succeeds([base_python, "-m", "venv", VENV], lock):
        sys.exit("Error: cannot create .venv. On Debian or Ubuntu: apt install python3-venv")


def install(dev: bool, lock: int) -> None:
    say("Installing rlwm into .venv. The first time, this takes a few minutes.")
    pip = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "--no-input", "--quiet"]
    if not succeeds([*pip, "-c", "constraints.txt", "-e", ".[dev]" if dev else "."], lock):
        sys.exit(
            "Error: pip failed, as it says above. Run this again once that is fixed. If a pinned "
            "version does not exist for this Python, delete .venv and set PYTHON=python3.11."
        )


def succeeds(command: list[str | Path], lock: int) -> bool:
    # The child shares the lock, so that it stays held if only this process is killed.
    child = subprocess.run(
        command, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=sys.stderr, pass_fds=[lock]
    )
    return child.returncode == 0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="also install the test and lint tools")
    try:
        set_up(parser.parse_args().dev)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        sys.exit(f"Error: cannot set up {VENV}: {error}")
