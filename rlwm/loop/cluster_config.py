"""How one run spreads over processes and devices."""

import math

from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator

from rlwm.core.settings import Settings


class ClusterConfig(Settings):
    """Ray actors and devices. These may change when a run resumes. With no actors, no Ray."""

    collectors: int = Field(default=0, ge=0, le=1024)
    """Actors that share out the `env.num_envs` real games; 0 plays them in the learner."""
    evaluators: int = Field(default=0, ge=0, le=1024)
    """Actors that score the agent while training goes on; 0 scores it in the learner."""
    dreamers: int = Field(default=0, ge=0, le=1024)
    """Actors that each hold the world model and dream for the learner; 0 dreams in the learner."""
    model_replicas: int = Field(default=1, ge=1, le=64)
    """GPUs of the learner's node that share each world-model batch. This needs no Ray."""
    actor_cpus: float = Field(default=0.5, ge=0.01)
    """CPUs reserved for each actor; rounded up, its threads. Actors take turns, hence a half."""
    dreamer_gpus: NonNegativeFloat | None = None
    """GPUs reserved for each dreamer, such as 1 or 0.25; null is 1 if the run uses GPUs."""
    learner_gpus: NonNegativeFloat | None = None
    """GPUs reserved for the learner on a cluster; null is `model_replicas` if the run uses GPUs."""
    retries: NonNegativeInt = 3
    """How often a run on a cluster, or an actor, starts again after losing its process or node."""
    wait_seconds: NonNegativeFloat = 0.0
    """How long an autoscaler may take to add the CPUs and GPUs that the cluster lacks."""

    @field_validator("dreamer_gpus", "learner_gpus")
    @classmethod
    def _whole_or_part_of_one(cls, gpus: float | None) -> float | None:
        if gpus and (gpus < 0.01 or (gpus > 1 and not gpus.is_integer())):
            raise ValueError(f"expected whole GPUs or 0.01 to 1 of one GPU, got {gpus}.")
        return gpus

    @field_validator("actor_cpus")
    @classmethod
    def _whole_above_one(cls, cpus: float) -> float:
        if cpus > 1 and not cpus.is_integer():
            raise ValueError(f"expected whole CPUs or a part of one CPU, got {cpus}.")
        return cpus

    @property
    def actors(self) -> int:
        return self.collectors + self.evaluators + self.dreamers

    @property
    def actor_threads(self) -> int:
        return math.ceil(self.actor_cpus)
