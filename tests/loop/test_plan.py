import math

from hypothesis import given, settings
from hypothesis import strategies as st

from rlwm.loop.config import Experiment
from rlwm.loop.plan import Plan


def experiment(envs=4, **loop):
    return Experiment(env={"game": "pong", "num_envs": envs}, loop=loop)


@settings(deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(9, 300), st.integers(9, 100))
def test_collections_spend_the_budget_and_never_exceed_it(envs, budget, per_iteration):
    config = experiment(envs, real_steps=budget, real_steps_per_iteration=per_iteration)
    spent, iterations = 0, Plan(config).iterations
    for done in range(iterations):
        plan = Plan(config, done, spent)
        assert plan.iterations == iterations
        assert 0 < plan.next_collection * envs < per_iteration + envs
        spent += plan.next_collection * envs
    assert budget - envs < spent <= budget
    assert iterations <= math.ceil(budget / per_iteration)


def test_multipliers_and_compute_scale_the_work():
    plan = Plan(
        experiment(
            real_steps=300,
            real_steps_per_iteration=100,
            model_updates=10,
            model_update_multipliers={1: 3, -1: 0},
            dream_rollouts=1,
            dream_batch_size=2,
            dream_horizon=5,
            compute=2,
        )
    )
    assert [plan.model_updates(iteration) for iteration in (1, 2, 3)] == [60, 20, 0]
    assert (plan.total_model_updates, plan.total_dream_steps) == (80, 3 * 2 * 2 * 5)


def test_the_first_iteration_plays_all_the_random_steps():
    config = experiment(
        real_steps=100, real_steps_per_iteration=20, exploration={"random_steps": 50}
    )
    plans = [Plan(config, done, spent) for done, spent in enumerate((0, 52, 72, 92, 100))]
    assert [4 * plan.next_collection for plan in plans] == [52, 20, 20, 8, 0]
    assert {plan.iterations for plan in plans} == {4}
