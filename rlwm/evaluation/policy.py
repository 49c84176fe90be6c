"""A trained agent as a plain function from frames to actions."""

import numpy as np

from rlwm.core.errors import InputError
from rlwm.core.protocols import Agent, Observer
from rlwm.core.seeds import generator
from rlwm.core.types import Action, Array, EnvSpec
from rlwm.evaluation.player import Player, Sight


class Policy:
    """Plays one game at a time. It remembers recent frames, and takes its actions as played."""

    def __init__(
        self, observer: Observer, agent: Agent, spec: EnvSpec, temperature: float, seed: int
    ) -> None:
        self.observation_shape, self.action_names = spec.observation_shape, spec.action_names
        self.temperature = temperature
        self._player = Player(observer, agent, spec, 1)
        self.reset(seed)

    def reset(self, seed: int | None = None) -> None:
        """The next frame starts a new game. A `seed` also restarts the sampling."""
        self._last_action: Action | None = None
        if seed is not None:
            self._rng = generator(seed, "policy")

    def __call__(self, frame: Array) -> Action:
        """An action's index, or a continuous action, for a frame of `observation_shape`."""
        last = self._last_action
        sight = Sight(self._checked(frame), 0 if last is None else last, is_first=last is None)
        noise = self._rng.random((1, len(self.action_names)), np.float32)
        (action,) = self._player.see({0: sight}, noise, self.temperature)[1].action
        self._last_action = action
        return action.copy() if action.ndim else int(action)

    def _checked(self, frame: Array) -> Array:
        spec = self._player.spec
        if spec.observation_kind == "vector":
            frame = np.asarray(frame, np.float32)
            advice = "Flatten other observations with gymnasium.spaces.flatten."
        else:
            frame = np.atleast_3d(frame)
            advice = "Resize and colour them as the run's `env` settings say."
        if frame.shape != spec.observation_shape or frame.dtype != spec.observation_dtype:
            raise InputError(
                f"This policy takes {spec.observation_dtype} frames of shape "
                f"{spec.observation_shape}, but got {frame.dtype} of shape {frame.shape}. {advice}"
            )
        return frame
