"""Where a run stands. With the weights and the experience, this is all that a resume needs."""

from typing import Literal

from pydantic import BaseModel, Field

from rlwm.core.types import Metrics
from rlwm.loop.migrations import FORMAT_VERSION


class Position(BaseModel):
    format_version: int = FORMAT_VERSION
    iteration: int = 0
    """The iteration under way or, if `phase` is "end", the last that was finished."""
    phase: Literal["collect", "fit", "dream", "end"] = "end"
    """Whose turn it was last: the actor's, the model's or the dreaming agent's."""
    played: int = 0
    """This iteration's real steps so far."""
    fitted: int = 0
    """Its model updates."""
    fitted_cpu_seconds: float = 0.0
    """What those took."""
    dreamed: int = 0
    """Its batches of dreams."""
    shards: int = 0
    collection_start: int = 0
    """The number of the first frame of the latest iteration that played."""
    real_steps: int = 0
    borrowed_real_steps: int = 0
    model_updates: int = 0
    dream_steps: int = 0
    cpu_seconds: float = 0.0
    model_cpu_seconds: float = 0.0
    """The part of `cpu_seconds` that went into fitting the model."""
    evaluation_cpu_seconds: float = 0.0
    tallies: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """This iteration's figures so far, each as a weighted sum and a weight."""
    history: list[dict[str, int | float]] = Field(default_factory=list)
    """The figures of the finished iterations: the lines of metrics.jsonl."""

    @property
    def finished_iterations(self) -> int:
        return self.iteration - (self.phase != "end")

    def begin_iteration(self) -> None:
        self.iteration, self.phase = self.iteration + 1, "collect"

    def end_iteration(self) -> None:
        self.phase, self.fitted_cpu_seconds = "end", 0.0
        self.played = self.fitted = self.dreamed = 0

    def count_steps(self, count: int) -> None:
        self.phase = "collect"
        self.played += count
        self.real_steps += count

    def count_updates(self, count: int, cpu_seconds: float) -> None:
        self.fitted += count
        self.model_updates += count
        self.fitted_cpu_seconds += cpu_seconds
        self.model_cpu_seconds += cpu_seconds

    def tally(self, group: str, metrics: Metrics, weight: float = 1.0) -> None:
        for name, value in metrics.items():
            total, count = self.tallies.get(f"{group}/{name}", (0.0, 0.0))
            self.tallies[f"{group}/{name}"] = (total + weight * value, count + weight)

    def take_means(self) -> Metrics:
        means = {name: total / count for name, (total, count) in self.tallies.items()}
        self.tallies = {}
        return means
