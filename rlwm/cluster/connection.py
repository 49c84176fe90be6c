"""Joins a Ray cluster, or starts a private one. Ray is imported once its environment is set."""

import contextlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rlwm.cluster.addresses import check_head_address
from rlwm.cluster.job_hook import HEAD_ADDRESS_VARIABLE
from rlwm.cluster.private import private_ray
from rlwm.core.errors import InputError

log = logging.getLogger(__name__)

TOKEN_ADVICE = (
    "Give the cluster's token in RAY_AUTH_TOKEN, in a file named by RAY_AUTH_TOKEN_PATH or in "
    "~/.ray/auth_token. For a cluster without tokens, set RAY_AUTH_MODE=disabled."
)


@contextlib.contextmanager
def connected(address: str | None, *, cpus: int | None = None) -> Iterator[None]:
    """Be connected for the length of the block. `cpus` sizes a private Ray."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield  # We are a Ray task, or the caller has a connection of their own.
    elif address is not None or in_ray_job():
        if cpus is not None:
            raise InputError("--cpus sizes a private Ray, and a cluster has its own. Leave it out.")
        if address in (None, "auto"):
            address = os.environ.get(HEAD_ADDRESS_VARIABLE)
        check_head_address(address or "auto")
        with _joined(address or "auto"):
            yield
    else:
        log.info("Starting a private Ray on 127.0.0.1.")
        with private_ray(**({} if cpus is None else {"num_cpus": cpus})) as private:
            # Ray's own processes have a scratch home. The user's code gets the real one.
            home = {"env_vars": {"HOME": str(Path.home())}}
            with _as_client(private.client_environment), _joined(private.address, runtime_env=home):
                yield


def in_ray_job() -> bool:
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


@contextlib.contextmanager
def environment(changes: Mapping[str, str | None]) -> Iterator[None]:
    """Set variables, or unset those given as None, for the length of the block."""

    def apply(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in changes}
    apply(changes)
    try:
        yield
    finally:
        apply(before)


@contextlib.contextmanager
def _as_client(variables: Mapping[str, str]) -> Iterator[None]:
    """Ray reads its variables once, and this process may have used it before."""
    with environment(variables):
        from ray._private import ray_constants
        from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

        Config.initialize("")
        AuthenticationTokenLoader.instance().reset_cache()
        ray_constants.ENABLE_RAY_CLUSTER = False
        yield


@contextlib.contextmanager
def _joined(address: str, **options: Any) -> Iterator[None]:
    import ray
    from ray.exceptions import AuthenticationError

    on_main_thread = threading.current_thread() is threading.main_thread()
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(address=address, logging_level=logging.ERROR, **options)
        except AuthenticationError:
            raise InputError(f"The Ray cluster did not let us in. {TOKEN_ADVICE}") from None
        except (ConnectionError, RuntimeError) as error:
            raise InputError(
                f"Cannot join Ray at {address}: {error}\n"
                "Run this on a node of the cluster, or use `rlwm submit`."
            ) from None
        if on_main_thread:  # Ray installs a handler that exits on the spot.
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        yield
    finally:
        ray.shutdown()
        if on_main_thread and on_sigterm is not None:
            signal.signal(signal.SIGTERM, on_sigterm)
