import numpy as np
import pytest

from rlwm.config.loading import load_experiment
from rlwm.core.types import EnvSpec
from rlwm.estimates import base_memory, estimate, model_cost
from rlwm.loop.wiring import build_networks

VECTOR = {
    "env": {"id": "CartPole-v1"},
    "loop": {"real_steps": 64, "model_updates": 0, "dream_rollouts": 1},
    "world_model": {"name": "vector", "units": [8]},
    "agent": {"network": {"tower_units": [5]}},
}


def test_the_agents_compute_is_that_of_its_layers():
    # A tower of 4 x 5 and a policy of 5 x 2, in 3 passes there and back.
    steps, forward = 16 * 50, 2 * (20 + 10)
    compute = estimate(load_experiment(VECTOR)).compute
    assert compute["the agent's learning"] == steps * 3 * 3 * forward


def test_a_models_cost_is_read_from_the_built_model():
    networks = build_networks(load_experiment(VECTOR))
    cost, weights = model_cost(networks, np.zeros(4, "f4"), 7), networks.model.trainable_variables
    assert cost.parameters == sum(np.prod(weight.shape) for weight in weights)
    kernels = sum(np.prod(weight.shape) for weight in weights if len(weight.shape) == 2)
    assert (cost.step_flop, cost.learning_flop) == (2 * kernels, 3 * 7 * 2 * kernels)


@pytest.mark.parametrize(
    ("name", "measured"), [("atari100k_model_free", 1.4e9), ("atari100k_objects", 2.5e9)]
)
def test_the_memory_foreseen_covers_the_peak_that_pong_was_measured_at(name, measured):
    foreseen = sum(base_memory(load_experiment(name), EnvSpec((210, 160, 1), ())).values())
    assert measured <= foreseen < 1.3 * measured
