import math

import numpy as np
import pytest
import tensorflow as tf

from rlwm.core.types import Decision
from rlwm.envs.simulated import imagine_rollout
from rlwm.world_model.pixel.model import intrinsic_reward
from rlwm.world_model.pixel.network import Prediction
from tests.world_model.sprite import SpriteGame, build


def test_the_bonus_of_hand_worked_frames():
    # Two frames of two values. A coin toss costs ln 2 nats, and 99% costs less than the allowance.
    chances = np.float32([[[0.5, 0.5], [0.01, 0.99]], [[0.99, 0.01], [0.99, 0.01]]])
    prediction = Prediction(np.log(chances).reshape(2, 1, 2, 1, 2), None)
    assert intrinsic_reward(prediction, 5).numpy() == pytest.approx([(math.log(2) - 0.02) / 2, 0])
    assert intrinsic_reward(prediction, 100).numpy().tolist() == [1, 0]


class Idle:
    def act(self, features, noise, temperature):
        return Decision(tf.zeros(len(features), tf.int32), tf.zeros(len(features)))


def test_a_learner_is_paid_the_bonus_on_top_of_the_predicted_reward():
    game = SpriteGame(episodes=2)

    def rewards(scale, **options):
        _, model = build("pixel", {"intrinsic_reward": scale}, game.spec)
        starts = tf.nest.map_structure(tf.constant, game.sampler(model)(2))
        seed = tf.constant([1, 2])
        return imagine_rollout(model, Idle(), starts, seed, horizon=2, actions=3, **options).reward

    plain = rewards(0)
    np.testing.assert_allclose(rewards(1) - plain, 1, atol=1e-5)  # It is untrained, and so unsure.
    np.testing.assert_array_equal(rewards(1, with_bonus=False), plain)
