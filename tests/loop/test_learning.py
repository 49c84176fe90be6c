"""The whole loop learns: an agent that only ever trains in a model's dream plays well."""

import itertools

import gymnasium
import numpy as np
import pytest

import rlwm
from rlwm.envs.toy_games import Catch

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


@pytest.fixture(scope="module")
def catch_run(tmp_path_factory):
    return rlwm.train("catch", SMALLER, out=tmp_path_factory.mktemp("catch") / "run")


@pytest.mark.slow
def test_an_agent_trained_only_in_the_dream_catches_nine_balls_in_ten(catch_run):
    assert catch_run.config.loop.real_rollout_steps is None
    assert catch_run.evaluate().mean >= 0.9


@pytest.mark.slow
def test_random_rollouts_in_the_learned_model_catch_nine_balls_in_ten(catch_run):
    planner = rlwm.Planner(rollout_policy="random", rollouts=32, horizon=SIZE - 1)
    assert catch_run.evaluate(50, agent=planner).mean >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("experiment", ["catch_transformer", "catch_flow"])
def test_other_models_dreams_teach_an_agent_to_catch_nine_balls_in_ten(experiment, tmp_path):
    run = rlwm.train(experiment, SMALLER | {"evaluation.model_clips": 0}, out=tmp_path)
    assert run.config.loop.real_rollout_steps is None
    assert run.scores["mean"] >= 0.9


@pytest.mark.slow
def test_the_object_models_dream_teaches_an_agent_to_catch_nine_balls_in_ten(tmp_path):
    catch = {"id": "rlwm/Catch-v0", "kwargs": {"size": 10}}
    loop = {"real_steps": 6000, "model_updates": 300, "dream_rollouts": 20, "dream_horizon": 9}
    settings = {
        "env": catch,
        "loop": loop | {"exploration.random_steps": 2000, "exploration.max_hold": 9},
        "evaluation": {"episodes": EPISODES, "model_clips": 0},
        "world_model.slots": 4,
    }
    run = rlwm.train("atari100k_objects", settings, out=tmp_path)
    assert run.config.loop.real_rollout_steps is None
    assert run.scores["mean"] >= 0.9


def best_baseline(run, constants) -> float:
    held = [lambda features, a=a: np.array([a] * len(features)) for a in constants]
    return max(run.evaluate(16, agent=agent).mean for agent in ("random", *held))


@pytest.mark.slow
def test_a_pole_is_balanced_after_training_only_in_the_dream(tmp_path):
    shorter = {"env.max_episode_frames": 150, "loop.real_steps": 6000, "evaluation.episodes": 16}
    run = rlwm.train("cartpole", shorter, out=tmp_path)
    assert run.config.loop.real_rollout_steps is None
    assert run.scores["mean"] >= 0.95 * 150 > 4 * best_baseline(run, [0, 1])


@pytest.mark.slow
def test_a_gaussian_policy_swings_the_pendulum_up(tmp_path):
    run = rlwm.train("pendulum", {"loop.real_steps": 6000, "evaluation.episodes": 16}, out=tmp_path)
    assert run.scores["mean"] > -350 > best_baseline(run, [[0.0], [2.0]]) / 2


@pytest.mark.slow
def test_tic_tac_toe_is_won_far_more_often_than_by_chance(tmp_path):
    shorter = {"loop.real_steps": 61_440, "evaluation.episodes": 400}
    run = rlwm.train("tic_tac_toe", shorter, out=tmp_path)
    assert run.scores["scores"].count(1) >= 0.85 * 400
    assert run.evaluate(agent="random").scores.count(1) < 0.55 * 400
