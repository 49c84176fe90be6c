"""How fast a model dreams, apart from any agent."""

import time
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from rlwm.core import runtime
from rlwm.core.protocols import WorldModel
from rlwm.core.seeds import tensor_seed
from rlwm.core.types import Decision, EnvSpec, Tensor, Trajectory, Windows
from rlwm.envs.simulated import imagine_rollout

_HORIZON = 16
_LEAST_SECONDS = 0.5


@dataclass(frozen=True)
class DreamSpeed:
    """Imagined steps, summed over a batch of dreams. Starting them counts; compiling does not."""

    batch_size: int
    horizon: int
    steps_per_second: float
    steps_per_cpu_second: float


@dataclass(frozen=True)
class _RandomActor:
    spec: EnvSpec

    def act(self, features: Tensor, noise: Tensor, temperature: Tensor) -> Decision:
        if self.spec.action_kind == "discrete":
            action = tf.argmax(noise, -1, output_type=tf.int32)
        else:
            low, high = self.spec.action_range
            action = low + noise * (high - low)
        return Decision(action, tf.zeros_like(noise[:, 0]))


def dream_speed(model: WorldModel, spec: EnvSpec, starts: Windows) -> DreamSpeed:
    """Of whole compiled rollouts with random actions, one from each of `starts`."""

    @runtime.compiled
    def rollout(starts: Windows, seed: Tensor) -> Trajectory:
        actor, actions = _RandomActor(spec), spec.action_count
        return imagine_rollout(model, actor, starts, seed, horizon=_HORIZON, actions=actions)

    def dream() -> int:
        return np.asarray(rollout(starts, tensor_seed("speed")).reward).size  # It waits for a GPU.

    dream()
    steps, wall, cpu = 0, time.perf_counter(), time.process_time()
    while time.perf_counter() - wall < _LEAST_SECONDS:
        steps += dream()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    return DreamSpeed(len(starts.action), _HORIZON, steps / wall, steps / cpu)
