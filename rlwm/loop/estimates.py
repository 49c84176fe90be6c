"""What a run will cost, worked out from its settings without TensorFlow."""

import math
import time
from dataclasses import dataclass

import numpy as np

from rlwm.agents.config import ReplayAgentConfig
from rlwm.core.config import OptimizerConfig
from rlwm.core.progress import duration
from rlwm.core.types import Cost, EnvSpec
from rlwm.loop.config import Experiment
from rlwm.loop.pairing import checked_spec
from rlwm.loop.plan import Plan
from rlwm.perception.config import BLOB_TABLE_SHAPE
from rlwm.world_model.config import MODEL_FREE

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
    plan, spec, loop = Plan(experiment), checked_spec(experiment), experiment.loop
    known_model = experiment.world_model.cost(spec)
    if experiment.perception.name == "blobs":
        known_model = Cost(0, 0, 0, 0, math.prod(BLOB_TABLE_SHAPE), BLOB_TABLE_SHAPE)
    known_agent = known_model and experiment.agent.cost(spec, known_model.feature_shape)
    model, agent = known_model or _NOTHING, known_agent or _NOTHING
    networks = {"world model": known_model, "agent": known_agent}

    model_state = _state_bytes(model, experiment.world_model.training.optimizer)
    agent_state = _state_bytes(agent, getattr(experiment.agent, "optimizer", None))
    if isinstance(experiment.agent, ReplayAgentConfig):
        agent_state += FLOAT_BYTES * agent.parameters  # its target network
    frames = plan.total_real_steps * _frame_bytes(spec)
    compression = ATARI_COMPRESSION if spec.observation_kind == "image" else 1
    dream_features = (
        (loop.dream_horizon + 1) * loop.dream_batch_size * math.prod(model.feature_shape)
    )
    left_out = [f"the {name} (size unknown)" for name, cost in networks.items() if cost is None]
    if experiment.offline.source is not None:
        left_out.append("the other run's experience")
    fitting = f"{plan.total_model_updates:,} model updates"
    if plan.total_model_cpu_seconds:
        fitting = f"model updates for {duration(plan.total_model_cpu_seconds)} of CPU time"
        left_out.append("those updates")
    return Estimate(
        work=(
            f"{plan.iterations:,} iteration{'s' * (plan.iterations != 1)}, "
            f"{plan.total_real_steps:,} real steps, {fitting}, "
            f"{plan.total_dream_steps:,} dreamed steps"
        ),
        parameters={name: cost.parameters for name, cost in networks.items() if cost},
        memory={
            "libraries": LIBRARY_BYTES,
            "experience": frames / compression + plan.total_real_steps * model.encoding_bytes,
            "replay": _replay_bytes(experiment, plan, spec, model),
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
            "the agent's learning": agent.learning_flop * _lessons(experiment, plan),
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


def _lessons(experiment: Experiment, plan: Plan) -> float:
    """The steps that the agent learns from or, if it has a replay, its updates."""
    agent, dreamed = experiment.agent, plan.total_dream_steps
    real = 0 if experiment.loop.real_rollout_steps is None else plan.total_real_steps
    if isinstance(agent, ReplayAgentConfig):
        return real / agent.real_steps_per_update + dreamed / agent.dream_steps_per_update
    return real + dreamed


def _replay_bytes(experiment: Experiment, plan: Plan, spec: EnvSpec, model: Cost) -> float:
    """Beside a world model, real frames are held anyway and only dreams add to them."""
    agent, loop = experiment.agent, experiment.loop
    if not isinstance(agent, ReplayAgentConfig) or experiment.perception.name == "blobs":
        return 0
    if experiment.world_model.name == MODEL_FREE:
        return min(agent.replay_capacity, plan.total_real_steps) * _frame_bytes(spec)
    rollouts = max(map(plan.dream_rollouts, range(1, plan.iterations + 1)))
    states = min(agent.replay_capacity, rollouts * loop.dream_batch_size * (loop.dream_horizon + 1))
    is_vector = len(model.feature_shape) == 1
    return states * (FLOAT_BYTES * model.feature_shape[0] if is_vector else _frame_bytes(spec))


def _frame_bytes(spec: EnvSpec) -> int:
    return math.prod(spec.observation_shape) * spec.observation_dtype.itemsize


def _state_bytes(network: Cost, optimizer: OptimizerConfig | None) -> int:
    """Most keep two numbers for each weight. Adafactor's sums over rows and columns are tiny."""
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
