"""Store tiny runs in today's format, which every later version is tested against.

.venv/bin/python scripts/store_runs.py

Run it once, when the format's version is raised. It never replaces an archive.
"""

import tarfile
import tempfile
from pathlib import Path
from typing import Any

import rlwm
from rlwm.core.files import replacing, write_json
from rlwm.runs.folder import RunFolder
from rlwm.runs.migrations import FORMAT_VERSION

ARCHIVES = Path(__file__).parents[1] / "tests" / "stored_runs" / f"format_{FORMAT_VERSION}"

# At temperature 0 the scores depend on the weights, even those of an agent that knows nothing.
SHARED = {
    "extends": "smoke",
    "loop": {"real_steps": 256, "real_steps_per_iteration": 256, "real_rollout_steps": None},
    "evaluation": {"episodes": 8, "temperature": 0, "model_clips": 0, "final_model_clips": 4},
    "checkpoint": {"keep_iterations": 1},
    "runtime": {"threads": 1},
}
CATCH = {"env": {"id": "rlwm/Catch-v0", "height": None, "width": None}}
RUNS: dict[str, dict[str, Any]] = {
    "objects": {
        "env": {"height": None, "width": None, "max_episode_frames": 400},
        "world_model": {"name": "objects", "slots": 4, "units": 8, "blocks": 1, "neighbours": 1},
        "world_model.training.optimizer.name": "adam",
        "agent.network.tower_units": [8],
        "evaluation.episodes": 2,
    },
    "pixel": {
        **CATCH,
        "world_model.latent": {"kind": "vq", "size": 2, "posterior_channels": [4]},
        "world_model.latent.prior.units": 4,
        "agent": {"name": "rainbow", "warmup_steps": 0, "replay_capacity": 500},
        "agent.network": {"convolutions": [], "trunk_units": 8},
    },
    "transformer": {
        **CATCH,
        "world_model": {"name": "transformer", "units": 8, "layers": 1, "heads": {"units": 8}},
        "world_model.codes": {"patch": 5, "count": 16, "updates": 10},
    },
    "flow": {
        **CATCH,
        "world_model": {"name": "flow", "heads": {"units": 8}},
        "world_model.glow": {"patch": 2, "steps": 1},
        "world_model.prior": {"channels": 4, "blocks": 1},
    },
    "rssm": {
        **CATCH,
        "world_model": {"name": "rssm", "channels": 0, "units": 8, "recurrent_units": 8, "bins": 5},
        "world_model.latents": 2,
        "agent": {"name": "dreamer", "bins": 5, "network": {"tower_units": [8]}},
    },
    "sv2p": {
        **CATCH,
        "world_model": {"name": "sv2p", "heads": {"units": 8}},
        "world_model.lstms": {"patch": 2, "channels": [4]},
    },
    "diffusion": {
        **CATCH,
        "world_model": {"name": "diffusion", "heads": {"units": 8}, "outcome_channels": [4]},
        "world_model.unet": {"channels": [4], "condition_units": 4},
    },
    "model_free": {
        **CATCH,
        "world_model": {"name": "none"},
        "loop.real_rollout_steps": 8,
        "agent": {"name": "dqn", "warmup_steps": 0, "replay_capacity": 500, "batch_size": 8},
        "agent.network": {"convolutions": [], "trunk_units": 8},
    },
    "blobs": {
        **CATCH,
        "world_model": {"name": "none"},
        "perception.name": "blobs",
        "loop.real_rollout_steps": 8,
        "agent": {"name": "q_lambda", "warmup_steps": 0, "hidden_units": 8},
    },
    "blob_model": {
        **CATCH,
        "world_model": {"name": "blobs", "heads": {"units": 8}},
        "perception.name": "blobs",
        "loop": {"real_rollout_steps": 8, "dream_rollouts": 0},
        "agent": {"name": "q_lambda", "warmup_steps": 0, "hidden_units": 8, "lookahead_steps": 2},
    },
    "vector": {
        "env": {"id": "Pendulum-v1", "height": None, "width": None, "max_episode_frames": 100},
        "env.color": "rgb",
        "world_model": {"name": "vector", "units": [8]},
        "agent.network.tower_units": [8],
    },
}


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """TensorBoard's files are named after the machine, and rlwm never reads them."""
    if "tensorboard" in member.name:
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def store(name: str, archive: Path) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        run = RunFolder(rlwm.train(SHARED, RUNS[name], out=Path(temporary, name)).path)
        write_json(run.record_path, run.record | {"host": "elsewhere"})
        with replacing(archive) as raw, tarfile.open(fileobj=raw, mode="w:xz") as file:
            file.add(run.path, name, filter=anonymous)


if __name__ == "__main__":
    for name in RUNS:
        if not (archive := ARCHIVES / f"{name}.tar.xz").exists():
            store(name, archive)
