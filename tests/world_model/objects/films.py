"""Footage for the object model: drawn, or from random play in a real game."""

import numpy as np

from rlwm.core.types import Clip, EnvSpec
from rlwm.envs.config import EnvConfig
from rlwm.envs.make import make_env
from rlwm.world_model.objects.census import to_gray
from rlwm.world_model.objects.config import ObjectsConfig
from rlwm.world_model.objects.model import ObjectModel
from rlwm.world_model.objects.tracking import follow

SPEC = EnvSpec((64, 64, 1), ("NOOP", "LEFT", "RIGHT"))


class Film:
    def __init__(self, frames, actions, endings=None):
        self.endings = np.zeros(len(actions), bool) if endings is None else np.array(endings)
        self.frames, self.actions = np.array(frames), np.array(actions)

    def __len__(self):
        return len(self.frames)

    def clips(self):
        return iter([Clip(self.frames, self.actions, self.endings)])


def prepared(spec, film, **settings):
    model = ObjectModel(ObjectsConfig(**settings), spec)
    model.prepare(film)
    return model


def tracks(model, frames):
    return follow(model.scene, to_gray(frames))


def drawn(steps, latecomer_from=None):
    """A steered paddle, two identical cars in one lane, a counter, and a brick that goes."""
    rng, paddle = np.random.default_rng(0), 30
    frames, actions = np.zeros((steps, 64, 64, 1), np.uint8), rng.integers(3, size=steps)
    for t, frame in enumerate(frames):
        paddle = np.clip(paddle + (0, -3, 3)[actions[t]], 0, 56)
        frame[58:60, paddle : paddle + 8] = 200
        for x in (2 * t % 60, (2 * t + 30) % 60):
            frame[30:34, x : x + 4] = 100
        frame[0 : 2 + t % 3, 0:4] = 200
        frame[12:16, 20:28] = 50 * (t % 200 < 120)
        if latecomer_from is not None and t >= latecomer_from:
            frame[44:47, t % 60 : t % 60 + 3] = 150
    return Film(frames, actions)


def random_play(game, steps):
    env, rng = make_env(EnvConfig(game=game, color="gray"), 1), np.random.default_rng(0)
    actions = rng.integers(env.spec.action_count, size=steps // 4).repeat(4)
    env.reset([0])
    played = [env.step(action[None]) for action in actions]
    endings = [step.life_lost[0] or step.terminated[0] for step in played]
    return env.spec, Film([step.final_observation[0] for step in played], actions, endings)


def surveyed(game, steps):
    return prepared(*random_play(game, steps))
