"""A trained agent as a plain function from frames to actions."""

import numpy as np

from rlwm.core.errors import InputError
from rlwm.core.protocols import Agent, Observer
from rlwm.core.seeds import generator
from rlwm.core.types import Array, EnvSpec
from rlwm.evaluation.player import Player, Sight


class Policy:
    """Plays one game at a time. It remembers recent frames, and takes its actions as played."""

    def __init__(
        self, observer: Observer, agent: Agent, spec: EnvSpec, temperature: float, seed: int
    ) -> None:
        self.observation_shape, self.action_names = spec.observation_shape, spec.action_names
        self.temperature = temperature
        self._player = Player(observer, agent, 1)
        self.reset(seed)

    def reset(self, seed: int | None = None) -> None:
        """The next frame starts a new game. A `seed` also restarts the sampling."""
        self._last_action: int | None = None
        if seed is not None:
            self._rng = generator(seed, "policy")

    def __call__(self, frame: Array) -> int:
        """The index of an action, for a uint8 frame of `observation_shape`."""
        frame = np.atleast_3d(frame)
        if frame.shape != self.observation_shape or frame.dtype != np.uint8:
            raise InputError(
                f"This policy takes uint8 frames of shape {self.observation_shape}, but got "
                f"{frame.dtype} of shape {frame.shape}. Resize and colour them as the run's "
                "`env` settings say."
            )
        sight = Sight(frame, self._last_action or 0, is_first=self._last_action is None)
        noise = self._rng.random((1, len(self.action_names)), np.float32)
        self._last_action = int(self._player.see({0: sight}, noise, self.temperature)[1].action[0])
        return self._last_action
