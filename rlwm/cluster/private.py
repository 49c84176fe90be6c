"""A Ray of our own: on loopback, behind a fresh token, and gone when we are.

Left to its defaults, Ray listens on every interface, asks cloud metadata addresses where it
runs, and writes to the home folder. Only environment variables and a file turn that off.
"""

import contextlib
import json
import os
import secrets
import shutil
import site
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from rlwm.core.errors import RunError

# Ray adds some 75 characters to its folder to name a socket, whose path may have 103.
_MAX_TEMP_PATH = 14


class PrivateRay(NamedTuple):
    address: str
    dashboard: str | None
    client_environment: dict[str, str]
    """What a process needs in its environment, before it imports Ray, to join."""


def client_environment() -> dict[str, str]:
    return {
        # Despite its name, this makes the node's address 127.0.0.1 on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def server_environment(scratch: Path, client: Mapping[str, str]) -> dict[str, str]:
    """The environment of Ray's own processes. Makes `scratch` their home."""
    # Told which provider it runs on, Ray does not ask the metadata addresses.
    (scratch / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in ("RAY_ADDRESS", "RAY_REDIS_ADDRESS", "RAY_AUTH_TOKEN_PATH")
    }
    return {
        **inherited,
        **client,
        "HOME": str(scratch),
        "RAY_TMPDIR": str(scratch),
        # Every run needs a fresh process, so a pool of one for each core would only sit idle.
        "RAY_enable_worker_prestart": "0",
        "RAY_prestart_worker_first_driver": "0",
        "PYTHONUSERBASE": site.getuserbase(),  # `pip install --user` is found through HOME.
        # A proxy named in the environment would otherwise get Ray's requests to itself.
        "no_proxy": ",".join(filter(None, ["127.0.0.1,localhost", os.environ.get("no_proxy")])),
    }


@contextlib.contextmanager
def private_ray(**options: Any) -> Iterator[PrivateRay]:
    """Run Ray for the length of the block. `options` go to `ray.init`."""
    temp = tempfile.gettempdir()
    scratch = Path(
        tempfile.mkdtemp(prefix="rlwm-", dir=temp if len(temp) <= _MAX_TEMP_PATH else "/tmp")
    )
    try:
        client = client_environment()
        with (
            (scratch / "keeper.log").open("w") as errors,
            subprocess.Popen(
                [sys.executable, "-P", "-m", "rlwm.cluster.keeper", scratch, json.dumps(options)],
                env=server_environment(scratch, client),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                # Ctrl-C must reach only us, so that runs can stop before Ray does.
                start_new_session=True,
            ) as keeper,
        ):
            assert keeper.stdin is not None and keeper.stdout is not None
            try:
                line = keeper.stdout.readline()
                if not line:
                    cause = (scratch / "keeper.log").read_text(errors="replace")[-2000:]
                    raise RunError(f"Ray did not start:\n{cause}")
                yield PrivateRay(**json.loads(line), client_environment=client)
            finally:
                keeper.stdin.close()
                keeper.wait()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
