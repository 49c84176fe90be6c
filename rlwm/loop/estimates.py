"""What a run will cost, worked out from its settings without TensorFlow."""

import math
import time
from dataclasses import dataclass

import numpy as np

from rlwm.core.config import OptimizerConfig
from rlwm.core.progress import duration
from rlwm.core.types import Cost
from rlwm.envs.make import env_spec
from rlwm.loop.config import Experiment
from rlwm.loop.plan import Plan

FLOAT_BYTES = 4
LIBRARY_BYTES = 800_000_000  # Python, TensorFlow and the emulator, before any work.
ATARI_COMPRESSION = 30  # Frames are held compressed. Most games shrink far more than this.
_NOTHING = Cost(parameters=0, step_flop=0, learning_flop=0, working_bytes=0)


@dataclass(frozen=True)
class Estimate:
    """Memory and disk are in bytes and compute is in FLOP, each by what it is spent on."""

    work: str
    parameters: dict[str, int]
    memory: dict[str, float]
    disk: dict[str, float]
    compute: dict[str, float]
    left_out: tuple[str, ...]

    def summary(self) -> str:
        """Two lines, to show before a run starts."""
        return (
            f"Plan: {self.work}.\n"
            f"Estimate: {_bytes(sum(self.memory.values()))} of memory, "
            f"at most {_bytes(sum(self.disk.values()))} of disk, "
            f"{_flop(sum(self.compute.values()))}"
            + (f", not counting {' and '.join(self.left_out)}." if self.left_out else ".")
        )

    def report(self, flop_rate: float) -> str:
        """Every part, and the least time that a device of `flop_rate` FLOP/s would need."""
        parameters = ", ".join(f"{name} {count:,}" for name, count in self.parameters.items())
        lines = [f"Plan: {self.work}.", f"Parameters: {parameters or 'unknown'}."]
        for title, parts, shown in (
            ("Memory, about", self.memory, _bytes),
            ("Disk, at most", self.disk, _bytes),
            ("Compute, about", self.compute, _flop),
        ):
            lines.append(f"{title} {shown(sum(parts.values()))}")
            lines += [f"  {shown(size):>11}  {name}" for name, size in parts.items() if size]
        seconds = sum(self.compute.values()) / flop_rate
        lines.append(
            f"Time on this CPU: at least {duration(seconds)}, at its matrix-product rate of "
            f"{_flop(flop_rate)}/s. Small networks take several times that."
        )
        lines += [f"Not counted: {part}." for part in self.left_out]
        return "\n".join(lines)


def estimate(experiment: Experiment) -> Estimate:
    plan, spec, loop = Plan(experiment), env_spec(experiment.env), experiment.loop
    known_model = experiment.world_model.cost(spec)
    known_agent = known_model and experiment.agent.cost(spec, known_model.feature_shape)
    model, agent = known_model or _NOTHING, known_agent or _NOTHING
    networks = {"world model": known_model, "agent": known_agent}

    model_state = _state_bytes(model, experiment.world_model.training.optimizer)
    agent_state = _state_bytes(agent, getattr(experiment.agent, "optimizer", None))
    frames = plan.total_real_steps * math.prod(spec.observation_shape)
    dream_features = (
        (loop.dream_horizon + 1) * loop.dream_batch_size * math.prod(model.feature_shape)
    )
    left_out = [f"the {name} (size unknown)" for name, cost in networks.items() if cost is None]
    if experiment.offline.source is not None:
        left_out.append("the other run's experience")
    learns_from_real_steps = loop.real_rollout_steps is not None
    return Estimate(
        work=(
            f"{plan.iterations:,} iteration{'s' * (plan.iterations != 1)}, "
            f"{plan.total_real_steps:,} real steps, {plan.total_model_updates:,} model updates, "
            f"{plan.total_dream_steps:,} dreamed steps"
        ),
        parameters={name: cost.parameters for name, cost in networks.items() if cost},
        memory={
            "libraries": LIBRARY_BYTES,
            "experience": frames / ATARI_COMPRESSION + plan.total_real_steps * model.encoding_bytes,
            "weights, optimizer state and gradients": (
                model_state + agent_state + FLOAT_BYTES * (model.parameters + agent.parameters)
            ),
            # Fitting and dreaming take turns, so the larger of the two counts.
            "activations": max(
                model.working_bytes, agent.working_bytes + FLOAT_BYTES * dream_features
            ),
        },
        disk={
            "experience, before compression": frames,
            "checkpoints": _checkpoints_kept(experiment, plan) * (model_state + agent_state),
        },
        compute={
            "fitting the world model": plan.total_model_updates * model.learning_flop,
            "dreaming": plan.total_dream_steps * (model.step_flop + agent.step_flop),
            "the agent's learning": agent.learning_flop
            * (plan.total_dream_steps + learns_from_real_steps * plan.total_real_steps),
        },
        left_out=tuple(left_out),
    )


def measure_flop_rate(size: int = 768, repeats: int = 3) -> float:
    """This CPU's float32 matrix-product rate in FLOP/s, from a trial of a moment."""
    matrix = np.ones((size, size), np.float32)
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        np.matmul(matrix, matrix)
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def _state_bytes(network: Cost, optimizer: OptimizerConfig | None) -> int:
    """Adam keeps two numbers for each weight. Adafactor's sums over rows and columns are tiny."""
    copies = 1 if optimizer is not None and optimizer.name == "adafactor" else 3
    return FLOAT_BYTES * copies * network.parameters


def _checkpoints_kept(experiment: Experiment, plan: Plan) -> int:
    limit = experiment.checkpoint.keep_iterations
    iterations = plan.iterations if limit is None else min(limit, plan.iterations)
    return iterations + experiment.checkpoint.keep_latest


def _bytes(count: float) -> str:
    return _with_prefix(count, "B")


def _flop(count: float) -> str:
    return _with_prefix(count, "FLOP")


def _with_prefix(amount: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G", "T", "P"):
        if amount < 999.5:
            return f"{amount:.3g} {prefix}{unit}"
        amount /= 1000
    return f"{amount:.3g} E{unit}"
