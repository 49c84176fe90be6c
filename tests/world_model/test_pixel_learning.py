"""What a trained pixel model dreams."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from rlwm.core import runtime
from rlwm.core.config import RuntimeConfig
from rlwm.core.settings import overlay
from rlwm.world_model.trainer import Trainer
from tests.world_model.sprite import (
    LEFT,
    MOVES,
    RIGHT,
    STAY,
    SpriteGame,
    build,
    falling,
    fit,
    watch,
)

CELLS = 5
SMALL = {
    "context": 1,
    "targets": 1,
    "backbone": {"channels": 16, "down_blocks": 1, "doubling_blocks": 1},
    "pixels": {"levels": 2, "loss_cutoff": 0},
    "heads": {"units": 32},
    "training": {
        "batch_size": 32,
        "updates_per_call": 50,
        "optimizer": {"learning_rate": 1e-2},
        "schedule": {"factors": "linear_warmup * iteration_cos_decay", "warmup_steps": 20},
    },
}
LATENT = {
    "kind": "tanh_bits",
    "size": 4,
    "posterior_channels": [16],
    "use_share": 1,
    "use_ramp_steps": 1,
    "tanh_bits": {"ramp_steps": 600, "flip_chance": 0, "prior_share": 0},
    "prior": {"units": 16, "symbol_bits": 4},
}


@pytest.fixture(autouse=True)
def restored_runtime():
    yield
    runtime.start(RuntimeConfig())


def trained(game, settings, updates):
    config, model = build("pixel", overlay(SMALL, settings), game.spec)
    fit(Trainer(model, config.training), game.sampler(model), updates)
    return model


def assert_dreams_the_game(model, game):
    """Three episodes from one start, each dreamed from its first frame to its end."""
    plans = np.array([[STAY] * 4, [LEFT, LEFT, LEFT, RIGHT], [RIGHT, STAY, RIGHT, LEFT]], np.int32)
    columns = np.full(3, 2)
    state, imagine = watch(model, falling(game, columns, 1)), runtime.compiled(model.imagine)
    for row, actions in enumerate(plans.T, start=1):
        state, reward, continuation, _ = imagine(state, actions, tf.constant([0, row]))
        columns = np.clip(columns + MOVES[actions], 0, CELLS - 1)
        np.testing.assert_array_equal(model.render(state), [game.frame(row, c) for c in columns])
        np.testing.assert_allclose(reward, MOVES[actions], atol=0.1)
        np.testing.assert_allclose(continuation, float(row < CELLS - 1), atol=0.1)


def test_actions_lead_to_the_true_frames_rewards_and_ending():
    game = SpriteGame(CELLS, cell_pixels=1)
    assert_dreams_the_game(trained(game, {}, 500), game)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [{"precision": "mixed_float16"}, {"precision": "mixed_bfloat16"}, {"xla": True}],
    ids=str,
)
def test_mixed_precision_and_xla_learn_the_game_too(options):
    config, game = RuntimeConfig(**options), SpriteGame(CELLS, cell_pixels=1)
    runtime.start(config)
    model = trained(game, {}, 500)
    assert_dreams_the_game(model, game)
    assert model.network.painter.values.dtype_policy.name == config.precision
    assert {weight.dtype for weight in model.trainable_variables} == {"float32"}
    assert keras.config.dtype_policy().name == "float32"  # The agent is built after the model.


@pytest.mark.slow
def test_the_latent_dreams_both_sides_of_a_coin_where_the_deterministic_model_cannot():
    game, dreams = SpriteGame(CELLS, cell_pixels=1, episodes=1000, windy=True), 400

    def shares_left_and_right(model):
        state = watch(model, falling(game, [2] * dreams, 1))
        after = model.imagine(state, tf.fill([dreams], STAY), tf.constant([0, 1]))
        frames = model.render(after.state)
        return [np.all(frames == game.frame(1, column), (1, 2, 3)).mean() for column in (1, 3)]

    settings = {"latent": LATENT, "training": {"optimizer": {"name": "adafactor"}}}
    shares = shares_left_and_right(trained(game, settings, 1200))
    assert shares == pytest.approx([0.5, 0.5], abs=0.15)
    assert min(shares_left_and_right(trained(game, {}, 500))) == 0
