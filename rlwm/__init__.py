"""Reinforcement learning with world models.

The names in `__all__` are the public API. Every other name in the package is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rlwm.api import load, train
    from rlwm.core.config import AgentConfig, WorldModelConfig
    from rlwm.core.errors import InputError, RunError
    from rlwm.core.protocols import Agent, Footage, WorldModel
    from rlwm.core.types import Cost, Decision, EnvSpec, Imagined, Trajectory, Windows
    from rlwm.evaluation.config import Planner
    from rlwm.evaluation.scores import Scores
    from rlwm.loop.saved_run import Run

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "AgentConfig",
    "Cost",
    "Decision",
    "EnvSpec",
    "Footage",
    "Imagined",
    "InputError",
    "Planner",
    "Run",
    "RunError",
    "Scores",
    "Trajectory",
    "Windows",
    "WorldModel",
    "WorldModelConfig",
    "load",
    "train",
]

# Searched in order on first use, so that `import rlwm` costs nothing.
_HOMES = (
    "core.errors",
    "core.types",
    "core.config",
    "core.protocols",
    "evaluation.config",
    "api",
    "loop.saved_run",
)


def __getattr__(name: str) -> Any:
    if name in __all__:
        for home in _HOMES:
            module = import_module(f"rlwm.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'rlwm' has no attribute {name!r}")
