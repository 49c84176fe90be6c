"""How long an iteration fits the model, and where each of its updates stands in the schedule."""

from dataclasses import dataclass

from rlwm.core.errors import InputError, suggestion
from rlwm.core.schedules import Clock, ScheduleConfig
from rlwm.core.types import Metrics
from rlwm.loop.plan import Plan
from rlwm.loop.position import Position
from rlwm.world_model.losses import objective

_HELD_OUT = "held_out/"


@dataclass(frozen=True)
class _Updates:
    plan: Plan
    position: Position
    held_out_losses: tuple[float, ...]

    unit = "updates"

    @property
    def size(self) -> float:
        return self.plan.model_updates(self.position.iteration)

    @property
    def spent(self) -> float:
        return self.position.fitted

    @property
    def owed(self) -> float:
        return int(self.plan.owed(self.size, self.position.played))

    def next_clocks(self, most: int) -> list[Clock]:
        """One for each update of the next call, and none once all that is owed is spent."""
        before, done, size = self.position.model_updates, self.position.fitted, int(self.size)
        total = self.plan.total_model_updates
        return [
            Clock(before + n + 1, total, (done + n) / size, self.held_out_losses)
            for n in range(min(most, int(self.owed) - done))
        ]


@dataclass(frozen=True)
class _CpuSeconds:
    plan: Plan
    position: Position
    held_out_losses: tuple[float, ...]

    unit = "CPU seconds"

    @property
    def size(self) -> float:
        return self.plan.model_cpu_seconds(self.position.iteration)

    @property
    def spent(self) -> float:
        return self.position.fitted_cpu_seconds

    @property
    def owed(self) -> float:
        return self.plan.owed(self.size, self.position.played)

    def next_clocks(self, most: int) -> list[Clock]:
        """Whole calls. The run's total of updates is what the pace so far would reach."""
        if self.spent >= self.owed:
            return []
        before, seconds = self.position.model_updates, self.position.model_cpu_seconds
        # With no pace yet, no schedule is anywhere near its end.
        total = round(before * self.plan.total_model_cpu_seconds / seconds) if seconds else 2**31
        return [
            Clock(step, max(total, step), self.spent / self.size, self.held_out_losses)
            for step in range(before + 1, before + most + 1)
        ]


FitBudget = _Updates | _CpuSeconds


def fit_budget(plan: Plan, position: Position) -> FitBudget:
    """It follows `position` as that advances."""
    experiment = plan.experiment
    kind = _CpuSeconds if experiment.loop.model_cpu_seconds else _Updates
    schedule = experiment.world_model.training.schedule
    watched = _held_out_losses(position, schedule) if schedule.watches_held_out_loss else ()
    return kind(plan, position, watched)


def check_watched_term(schedule: ScheduleConfig, losses: Metrics) -> None:
    """A model names its terms only when it computes them."""
    term = schedule.stall.term
    if schedule.watches_held_out_loss and term is not None and term not in losses:
        raise InputError(
            f"world_model.training.schedule.stall.term: this model's loss has no {term!r}. "
            f"{suggestion(term, losses)} Correct it, and start again in a new folder."
        )


def _held_out_losses(position: Position, schedule: ScheduleConfig) -> tuple[float, ...]:
    term, watched = schedule.stall.term, []
    for row in position.history:
        terms = {k.removeprefix(_HELD_OUT): v for k, v in row.items() if k.startswith(_HELD_OUT)}
        if terms:
            watched.append(objective(terms) if term is None else terms[term])
    return tuple(watched)
