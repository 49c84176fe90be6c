"""Health bars: which gauge is one, and what a wound means to the model and to the agent."""

import numpy as np
import pytest
import tensorflow as tf

from rlwm.core.types import Windows
from rlwm.envs.simulated import imagine_rollout
from rlwm.world_model.objects import health
from rlwm.world_model.objects.config import ObjectsConfig
from rlwm.world_model.objects.health import NO_HEALTH_BAR, HealthBar
from rlwm.world_model.objects.layout import AGE, CONTEXT, WIDTH
from rlwm.world_model.objects.model import ObjectModel
from tests.world_model.objects.films import prepared, random_play, surveyed, tracks
from tests.world_model.sprite import Idle


def bar(lengths):
    """The attributes of a bar that is 2 pixels thick. An empty one is hidden, at its last size."""
    lengths = np.asarray(lengths)
    attributes = np.zeros((*lengths.shape, 8), np.float32) + np.array([0, 0, 0, 0, 0, 2, 128, 128])
    attributes[..., AGE], attributes[..., WIDTH] = lengths == 0, np.maximum(lengths, 1)
    return attributes


def test_a_wound_is_the_share_of_a_fatal_loss():
    before, after = bar([40, 40, 40, 3, 10, 40]), bar([40, 35, 10, 0, 40, 35])
    rewards = np.array([0, 0, 0, 0, 0, 1.0])
    wounds = health.wound(before, after, rewards, fatal_pixels=20)
    np.testing.assert_allclose(wounds, [0, 0.5, 1, 0.3, 0, 0])


UNEVEN = np.arange(5, 45, 5)


@pytest.mark.parametrize(
    ("long_before", "at_death", "usual", "expected"),
    [
        (UNEVEN, 0, 40, HealthBar(1, 80)),
        (UNEVEN[:5], 0, 40, NO_HEALTH_BAR),  # too few endings to tell
        (np.full(8, 20), 0, 40, NO_HEALTH_BAR),  # a clock
        (UNEVEN, 20, 40, NO_HEALTH_BAR),  # air, let out while the avatar dies
        (UNEVEN, 0, 0, NO_HEALTH_BAR),  # a charge, which is empty most of the time
    ],
)
def test_health_is_the_gauge_that_runs_out_unevenly_as_the_avatar_dies(
    long_before, at_death, usual, expected
):
    def after_an_avatar(lengths):
        return np.stack([bar(np.full_like(lengths, 8)), bar(lengths)], -2)

    moments = after_an_avatar(np.array([[start, at_death, 0, 40] for start in long_before]))
    objects, is_gauge = after_an_avatar(np.array([40, usual, usual])), np.array([False, True])
    assert health.find_health_bar(objects, moments, is_gauge, lead=2) == expected


@pytest.fixture(scope="module")
def kung_fu():
    spec, film = random_play("kung_fu_master", 2800)
    return spec, film, prepared(spec, film)


def test_kung_fu_masters_energy_is_health_unless_that_is_turned_off(kung_fu):
    spec, film, model = kung_fu
    assert model.health_bar == HealthBar(slot=1, full=39 * 5)
    plain = prepared(spec, film, fatal_wound=None)
    assert plain.health_bar == NO_HEALTH_BAR
    assert plain.graph_version != model.graph_version


def test_seaquests_oxygen_is_not_health():
    model = surveyed("seaquest", 1600)
    assert model.ending_lead and model.scene.slots.is_gauge.any()
    assert model.health_bar == NO_HEALTH_BAR


def test_a_checkpoint_keeps_the_health_bar_and_one_without_it_has_none(kung_fu):
    spec, _, model = kung_fu
    restored, arrays = ObjectModel(ObjectsConfig(), spec), model.get_arrays()
    restored.set_arrays(arrays)
    assert restored.health_bar == model.health_bar
    del arrays["health_bar"]
    restored.set_arrays(arrays)
    assert restored.health_bar == NO_HEALTH_BAR


def windows_from(model, film, start, length):
    encodings = model.encode(film.frames[: start + length], None)[None, start:]
    zeros = np.zeros((1, length), np.float32)
    arrays = (encodings, zeros.astype(np.int32), zeros, zeros + 1, zeros > 0, zeros == 0)
    return Windows(*map(tf.constant, arrays))


def test_the_model_is_fitted_on_a_knife_wound_as_on_part_of_an_ending(kung_fu):
    _, film, model = kung_fu
    steps = np.diff(tracks(model, film.frames)[CONTEXT - 1 :, 1, WIDTH])

    def loss(change, continuation=1):
        windows = windows_from(model, film, np.flatnonzero(steps == change)[0], CONTEXT + 1)
        windows = windows._replace(continuation=continuation * windows.continuation)
        return float(model.loss(windows, 0, None)["episode_end"])

    share = 7 / (0.25 * 39)
    assert loss(-7) == pytest.approx((1 - share) * loss(0) + share * loss(0, 0), rel=0.02)


def test_with_health_left_a_dream_goes_on_though_a_learner_counts_its_wounds(kung_fu):
    _, film, model = kung_fu

    def continuation(start, seed, **options):
        starts = windows_from(model, film, start, CONTEXT)
        dream = imagine_rollout(model, Idle(), starts, [seed, 0], horizon=1, actions=14, **options)
        return float(dream.continuation[0, 0])

    # An untrained model fills and empties the bar at random, so the dreams are of both kinds.
    own, learned = np.array(
        [(continuation(50, seed, with_bonus=False), continuation(50, seed)) for seed in range(12)]
    ).T
    assert (learned < 1).all()
    assert set(own.tolist()) == {1, learned[0]}
