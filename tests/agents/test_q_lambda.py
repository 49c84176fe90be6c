import numpy as np
import pytest
import tensorflow as tf

import rlwm
from rlwm.agents.config import QLambdaConfig
from rlwm.agents.q_lambda.embedding import Embedding, frequencies, rarity, rms_step, weighted_sums
from rlwm.agents.q_lambda.network import QNetwork, action_basis, host_values
from rlwm.config.loading import load_experiment
from rlwm.loop.wiring import build_networks
from rlwm.perception.tiles import Tiles

CATCH = {
    "env": {"id": "rlwm/Catch-v0"},
    "loop": {"real_steps": 5120, "real_steps_per_iteration": 1024, "real_rollout_steps": 16},
    "loop.exploration": {"random_steps": 1024, "max_hold": 4},
    "evaluation.episodes": 200,
}


def test_sums_and_their_gradients_are_tensorflows():
    rng = np.random.default_rng(0)
    table, weight = rng.normal(size=(20, 128)).astype("f4"), rng.random(20, "f4")
    weight[3] = 0
    rows, starts = rng.integers(16, size=40, dtype="u4"), np.array([0, 15, 15, 31, 40])
    gradient, variable = rng.normal(size=(4, 128)).astype("f4"), tf.Variable(table)
    with tf.GradientTape() as tape:
        frames = np.repeat(np.arange(4), np.diff(starts))
        sums = tf.math.segment_sum(tf.gather(variable * weight[:, None], rows.astype(int)), frames)
    np.testing.assert_allclose(weighted_sums(table, weight, rows, starts), sums, atol=1e-5)

    theirs = tape.gradient(sums, variable, tf.constant(gradient)).numpy()
    used = theirs.any(1)
    # A row's mean square is that of its gradient before the weight, which would cancel otherwise.
    square = np.mean(theirs[used] ** 2, 1) / weight[used] ** 2
    mean_square, scratch, before = np.full(20, 4, "f4"), np.zeros(20, "u4"), table.copy()
    rms_step(table, mean_square, weight, scratch, rows, starts, gradient, *np.float32([0.1, 0.25]))
    np.testing.assert_allclose(mean_square[used], 0.97 * 4 + 0.03 * square, rtol=1e-5)
    expected = 0.75 * before - 0.1 * theirs / np.sqrt(mean_square)[:, None]
    np.testing.assert_allclose(table, np.where(used[:, None], expected, before), atol=1e-5)
    assert 0 < used.sum() < 16
    assert not scratch.any()


def test_a_tile_counts_for_as_much_as_it_is_rare():
    # Tile 0 is in all four frames, tile 1 twice in one of them, and tile 2 in none.
    shares = frequencies(np.uint32([0, 1, 1, 0, 0, 0]), np.array([0, 3, 4, 5, 6]), 3)
    assert shares.tolist() == [1, 0.25, 0]
    assert rarity(shares).tolist() == [0, 0.75, 1]


def test_only_rows_in_use_are_stored_and_they_replace_all_others():
    def trained(row):
        embedding, tiles = Embedding(64), Tiles(np.uint32([row]), np.array([0, 1]))
        embedding.descend(tiles, np.float32([[3, -3] * 32]), rate=0.1, decay=0)
        embedding.update_average(0.5)
        return embedding

    ours, other = trained(7), trained(9)
    assert ours.get_arrays()["table"].shape == (1, 64)
    other.set_arrays(ours.get_arrays())
    np.testing.assert_equal(other.table, ours.table)
    np.testing.assert_equal(other.average, ours.table / 2)


def test_actions_that_share_a_stick_position_share_an_advantage():
    basis = action_basis(("NOOP", "UP", "UPFIRE", "LEFT")) / 0.3
    np.testing.assert_allclose(basis[0], 1)
    np.testing.assert_allclose(basis[1:].sum(1), 0, atol=1e-6)
    pushed_up = 1 + 4 + 3  # After the value, each action's own output and the three across.
    np.testing.assert_allclose(basis[pushed_up] / 0.3, [-0.5, 0.5, 0.5, -0.5], atol=1e-6)


def test_the_network_gives_the_same_values_on_the_host():
    rng, network = np.random.default_rng(0), QNetwork(6, 5, ("NOOP", "UP", "FIRE"))
    weights = [rng.normal(size=w.shape).astype("f4") for w in network.weights]
    network.set_weights(weights)
    sums = rng.normal(size=(4, 6)).astype("f4")
    expected = network.values(sums).numpy()
    np.testing.assert_allclose(host_values(sums, weights, network.basis), expected, atol=1e-5)
    assert expected.std(0).min() > 0.01


def test_the_horizon_grows_geometrically_and_the_rest_falls():
    config = QLambdaConfig(
        first_gamma=0.9, gamma=0.999, first_lambda=1, final_lambda=0.6, final_epsilon=0.01
    )
    assert config.annealed(0) == pytest.approx((0.9, 1, 0.1, 1, 0.35))
    assert config.annealed(0.25)[:2] == pytest.approx((0.99, 0.9))
    assert config.annealed(1) == pytest.approx((0.999, 0.6, 0.01, 0.3, 0.03))
    assert config.annealed(0.75).average_rate == pytest.approx((0.35 * 0.03) ** 0.5)


def test_more_compute_is_spent_on_the_replay_too():
    experiment = load_experiment("atari100k_cpu", {"env": CATCH["env"], "loop.compute": 3})
    assert build_networks(experiment).agent.config.replay_ratio == 3 * experiment.agent.replay_ratio


def test_it_catches_nine_balls_in_ten(tmp_path):
    agent = {"warmup_steps": 512, "sequence_length": 9}
    run = rlwm.train("atari100k_model_free", CATCH | {"agent": agent}, out=tmp_path)
    held = [lambda features, a=a: np.full(len(features), a) for a in range(3)]
    baselines = [run.evaluate(50, agent=agent).mean for agent in ("random", *held)]
    assert run.scores["mean"] >= 0.9 > 3 * max(baselines)
    assert rlwm.load(tmp_path).evaluate(50).scores == run.scores["scores"][:50]


@pytest.mark.slow
def test_dqn_learns_from_blobs_too(tmp_path):
    agent = {"name": "dqn", "gamma": 0.9, "n_steps": 3, "epsilon_decay_steps": 2000}
    agent |= {"real_steps_per_update": 2, "optimizer.learning_rate": 2e-3, "batch_size": 32}
    settings = CATCH | {"agent": agent | {"network.layer_norm": True}, "env.kwargs.size": 6}
    run = rlwm.train("atari100k_model_free", settings, out=tmp_path)
    assert run.scores["mean"] >= 0.8
