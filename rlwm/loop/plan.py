"""The schedule: how much work each iteration does, and after which real steps it falls due."""

import math
from dataclasses import dataclass

from rlwm.loop.config import Experiment
from rlwm.world_model.config import MODEL_FREE


@dataclass(frozen=True)
class Plan:
    """Iterations count from 1. A run that is under way plans on from those it has finished."""

    experiment: Experiment
    iterations_done: int = 0
    real_steps_done: int = 0

    @property
    def total_real_steps(self) -> int:
        """The budget, rounded down to whole steps of every env."""
        if self.experiment.offline.source is not None:
            return 0
        return self._whole(self.experiment.loop.real_steps)

    @property
    def iterations(self) -> int:
        if self.experiment.offline.source is not None:
            return self.experiment.offline.iterations
        left = self.total_real_steps - self.real_steps_done
        if left <= 0:
            return self.iterations_done
        later = left - self.steps
        return self.iterations_done + 1 + math.ceil(later / self._per_iteration)

    @property
    def steps(self) -> int:
        """The real steps of the first unfinished iteration."""
        wanted = self._per_iteration
        if not self.iterations_done:
            wanted = max(wanted, self._rounded_up(self.experiment.loop.exploration.random_steps))
        left = self.total_real_steps - self.real_steps_done
        return min(left, wanted)

    @property
    def steps_per_turn(self) -> int:
        """The real steps between the turns of the model and of the dreaming agent."""
        return self._rounded_up(self.experiment.loop.learn_every or self.steps)

    def owed(self, amount: float, played: int) -> float:
        """What is due of an iteration's `amount` of work, once it has `played` real steps."""
        if played >= self.steps:
            return amount
        return amount * (played - played % self.steps_per_turn) / self.steps

    def model_updates(self, iteration: int) -> int:
        """0 where the fit goes by time."""
        loop = self.experiment.loop
        return round(self._fitting(0 if loop.model_cpu_seconds else loop.model_updates, iteration))

    def model_cpu_seconds(self, iteration: int) -> float:
        """0 where the fit goes by updates."""
        return self._fitting(self.experiment.loop.model_cpu_seconds or 0, iteration)

    def dream_rollouts(self, iteration: int) -> int:
        loop = self.experiment.loop
        return round(self._scaled(loop.dream_rollouts, loop.dream_rollout_multipliers, iteration))

    @property
    def total_model_updates(self) -> int:
        return sum(map(self.model_updates, range(1, self.iterations + 1)))

    @property
    def total_model_cpu_seconds(self) -> float:
        return sum(map(self.model_cpu_seconds, range(1, self.iterations + 1)))

    @property
    def total_dream_steps(self) -> int:
        rollouts = sum(map(self.dream_rollouts, range(1, self.iterations + 1)))
        return rollouts * self.experiment.loop.dream_batch_size * self.experiment.loop.dream_horizon

    @property
    def _per_iteration(self) -> int:
        return self._rounded_up(self.experiment.loop.real_steps_per_iteration)

    def _rounded_up(self, steps: int) -> int:
        """Rounding down could leave a few steps for an extra iteration."""
        return self._whole(steps + self.experiment.env.num_envs - 1)

    def _whole(self, steps: int) -> int:
        return steps - steps % self.experiment.env.num_envs

    def _fitting(self, amount: float, iteration: int) -> float:
        if self.experiment.offline.model is not None:
            return 0
        return self._scaled(amount, self.experiment.loop.model_update_multipliers, iteration)

    def _scaled(self, amount: float, multipliers: dict[int, float], iteration: int) -> float:
        if self.experiment.world_model.name == MODEL_FREE:
            return 0
        from_the_end = iteration - self.iterations - 1
        multiplier = multipliers.get(from_the_end, multipliers.get(iteration, 1.0))
        return amount * multiplier * self.experiment.loop.compute
