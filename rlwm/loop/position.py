"""Where a run stands. With the weights and the experience, this is all that a resume needs."""

from typing import Literal

from pydantic import BaseModel, Field

from rlwm.core.types import Metrics


class Position(BaseModel):
    iteration: int = 0
    """The iteration under way or, if `phase` is "end", the last that was finished."""
    phase: Literal["collect", "fit", "dream", "end"] = "end"
    done: int = 0
    """Steps per env, updates or rollouts of this phase that are behind us."""
    done_cpu_seconds: float = 0.0
    """What those updates took."""
    shards: int = 0
    collections: int = 0
    """Those that are finished. A long one may leave several shards."""
    collection_start: int = 0
    """The number of the first frame of the latest collection."""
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

    def enter(self, phase: Literal["collect", "fit", "dream", "end"]) -> None:
        self.phase, self.done, self.done_cpu_seconds = phase, 0, 0.0

    def count_updates(self, count: int, cpu_seconds: float) -> None:
        self.done += count
        self.model_updates += count
        self.done_cpu_seconds += cpu_seconds
        self.model_cpu_seconds += cpu_seconds

    def tally(self, group: str, metrics: Metrics, weight: float = 1.0) -> None:
        for name, value in metrics.items():
            total, count = self.tallies.get(f"{group}/{name}", (0.0, 0.0))
            self.tallies[f"{group}/{name}"] = (total + weight * value, count + weight)

    def take_means(self) -> Metrics:
        means = {name: total / count for name, (total, count) in self.tallies.items()}
        self.tallies = {}
        return means
