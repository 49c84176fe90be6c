"""Checks that every node sees the output folder, so that results outlive the job."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import ray
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from rlwm.core.errors import InputError

_MARKER_PREFIX = ".rlwm-shared-"
_SECONDS_TO_APPEAR = 5  # Network file systems cache what a folder holds.


@contextlib.contextmanager
def shared_folder(folder: Path) -> Iterator[Path]:
    """Refuse a folder that some node does not share. Yields a marker for nodes that join later."""
    if "runtime_resources" in folder.parts:
        raise InputError(
            f"--out {folder} is inside the job's upload, which Ray deletes when the job ends. "
            "Give an absolute path on storage that every node mounts."
        )
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    marker = folder / f"{_MARKER_PREFIX}{secrets.token_hex(8)}"
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            marker.touch()
        except OSError as error:
            raise InputError(f"--out: cannot write in {folder} ({error.strerror}).") from None
        if strangers := _nodes_without(marker):
            raise InputError(not_shared(folder, strangers))
        yield marker
    finally:
        with contextlib.suppress(OSError):
            marker.unlink(missing_ok=True)
            for path in created:
                path.rmdir()  # Fails, as it should, once there are results.


def is_visible(marker: Path) -> bool:
    deadline = time.monotonic() + _SECONDS_TO_APPEAR
    while True:
        with contextlib.suppress(OSError):
            if marker in marker.parent.iterdir():
                return os.access(marker.parent, os.W_OK)
        if time.monotonic() > deadline:
            return False
        time.sleep(0.25)


def not_shared(folder: Path, nodes: list[str]) -> str:
    return (
        f"--out {folder} is not the same writable folder on {', '.join(nodes)}, so results "
        "would be lost with the node. Mount shared storage (NFS, or a ReadWriteMany volume) at "
        "one path on every node, and give a folder in it."
    )


def _nodes_without(marker: Path) -> list[str]:
    nodes = [node for node in ray.nodes() if node["Alive"]]
    own_node = ray.get_runtime_context().get_node_id()
    look = ray.remote(num_cpus=0, max_calls=1)(is_visible)
    answers = {
        f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
        f" [node {node['NodeID'][:8]}]": look.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(marker)
        for node in nodes
        if node["NodeID"] != own_node
    }
    strangers = []
    for name, answer in answers.items():
        # A node that is lost meanwhile is no reason to refuse, and each run looks again.
        with contextlib.suppress(RayError):
            if not ray.get(answer):
                strangers.append(name)
    return strangers
