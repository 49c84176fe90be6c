import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from rlwm.world_model.bottlenecks import TanhBits, pack_bits, straight_through_sign, unpack_bits
from rlwm.world_model.noise import Noise, dropout
from rlwm.world_model.priors import SymbolPrior

MANY = 4000


def noise(seed=0):
    return Noise(tf.constant([0, seed]))


def test_draws_differ_in_turn_and_between_seeds_but_repeat_for_a_seed():
    def draws(seed):
        source = noise(seed)
        return [source.chance(0.5, [64]).numpy().tobytes() for _ in range(3)]

    assert draws(0) == draws(0)
    assert len({*draws(0), *draws(1), *draws(2)}) == 9


def test_dropout_keeps_the_mean_and_is_off_without_noise():
    dropped = dropout(tf.ones(MANY), 0.2, noise()).numpy()
    assert set(dropped) == {0, 1.25}
    assert dropped.mean() == pytest.approx(1, abs=0.03)
    np.testing.assert_array_equal(dropout(tf.ones(MANY), 0.2, None), 1)


def test_bits_pack_least_significant_first():
    bits = [[1.0, -1, -1, -1, 1, 1]]
    np.testing.assert_array_equal(pack_bits(tf.constant(bits), 3), [[1, 6]])
    np.testing.assert_array_equal(unpack_bits(tf.constant([[1, 6]]), 3), bits)


def test_the_straight_through_sign_passes_gradients_unchanged():
    x = tf.Variable([-0.25, 0.5])
    with tf.GradientTape() as tape:
        signs = straight_through_sign(x)
    np.testing.assert_array_equal(signs, [-1, 1])
    np.testing.assert_array_equal(tape.gradient(signs, x), [1, 1])


def test_the_prior_draws_each_sequence_as_often_as_its_loss_says():
    keras.utils.set_random_seed(0)
    prior = SymbolPrior(1, length=3, classes=2, units=8, dropout_rate=0)
    for weight in prior.weights:  # Larger weights make a symbol depend on those before it.
        weight.assign(3 * weight)
    sequences = np.array(list(itertools.product((0, 1), repeat=3)), np.int32)
    chances = np.exp(-3 * prior.loss(tf.ones([8, 1]), sequences, noise()))
    drawn = prior.sample(tf.ones([MANY, 1]), noise()).numpy() @ [4, 2, 1]
    assert chances.sum() == pytest.approx(1, abs=1e-5)
    assert chances.max() > 0.2
    np.testing.assert_allclose(np.bincount(drawn, minlength=8) / MANY, chances, atol=0.025)


def inferred(step, **settings):
    """The code of a bottleneck whose logits are all 1/2, and whose prior draws only -1."""
    prior = SymbolPrior(1, length=1, classes=2, units=2, dropout_rate=0)
    prior.logits.bias.assign([50.0, 0.0])
    prior.logits.kernel.assign(np.zeros((2, 2)))
    options = {"deviation": 0, "flip_chance": 0, "prior_share": 0, "ramp_steps": 100} | settings
    bottleneck = TanhBits(1, prior, **options)
    bottleneck.logits.kernel.assign([[0.5]])
    ones = tf.ones([MANY, 1])
    code, losses = bottleneck.infer(ones, ones, tf.constant(float(step)), noise())
    return code.numpy().astype(float).round(5), losses


def test_soft_bits_give_way_to_hard_ones():
    code, _ = inferred(50)
    assert set(code.flat) == {round(np.tanh(0.5), 5), 1}
    assert np.mean(code == 1) == pytest.approx(0.505, abs=0.03)


def test_bits_are_flipped_or_swapped_for_the_priors_at_the_set_rates():
    assert np.mean(inferred(100, flip_chance=0.1)[0] == -1) == pytest.approx(0.1, abs=0.02)
    assert np.mean(inferred(50, prior_share=0.5)[0] == -1) == pytest.approx(0.2525, abs=0.03)


def test_the_prior_learns_the_clean_bits_whatever_the_noise():
    _, losses = inferred(100, flip_chance=0.5, deviation=5)
    np.testing.assert_allclose(losses["prior"], 50)
