"""The whole loop learns: an agent that only ever trains in the pixel model's dream plays well."""

import itertools

import gymnasium
import numpy as np
import pytest

import rlwm
from rlwm.envs.catch import Catch

EPISODES = 200
SIZE = 6
SMALLER = {
    "env.kwargs": {"size": SIZE},
    "loop.real_steps": 6000,
    "loop.real_steps_per_iteration": 2000,
    "loop.exploration.random_steps": 2000,
    "loop.model_updates": 400,
    "loop.dream_rollouts": 30,
    "loop.dream_horizon": SIZE - 1,
    "evaluation.episodes": EPISODES,
}


def share_caught(env: gymnasium.Env, actions) -> float:
    caught = 0.0
    for episode in range(EPISODES):
        env.reset(seed=episode)
        ended = False
        while not ended:
            _, reward, ended, _, _ = env.step(next(actions))
            caught += reward
    return caught / EPISODES


@pytest.mark.parametrize("size", [SIZE, 10])
def test_random_and_constant_actions_catch_few_balls(size):
    at_random = iter(np.random.default_rng(0).integers(3, size=EPISODES * size))
    baselines = [at_random, *(itertools.repeat(action) for action in range(3))]
    assert max(share_caught(Catch(size), actions) for actions in baselines) < 0.3


@pytest.mark.slow
def test_an_agent_trained_only_in_the_dream_catches_nine_balls_in_ten(tmp_path):
    run = rlwm.train("catch", SMALLER, out=tmp_path / "run")
    assert run.config.loop.real_rollout_steps is None
    assert run.evaluate().mean >= 0.9
