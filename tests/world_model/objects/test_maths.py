import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from rlwm.perception import components as blobs
from rlwm.world_model.objects import control, gauges, outcomes, views
from rlwm.world_model.objects.outcomes import Outcomes


def box(left, top, age=0):
    return [age, 0, left, top, 2, 2, 128, 128]


@settings(max_examples=50, deadline=None, derandomize=True)
@given(arrays(np.int16, (7, 9), elements=st.integers(-1, 1)))
def test_blobs_are_scipys_connected_components(labels):
    found = blobs.find_blobs(labels, np.zeros(2, np.int32))[1][:, : blobs.AREA + 1]
    expected = []
    for kind in (0, 1):
        numbered = ndimage.label(labels == kind, np.ones((3, 3)))[0]
        for number, (rows, columns) in enumerate(ndimage.find_objects(numbered), 1):
            edges = [columns.start, rows.start, columns.stop, rows.stop]
            expected.append([kind, *edges, (numbered == number).sum()])
    assert sorted(found.tolist()) == sorted(expected)


@pytest.mark.parametrize(("gap", "count"), [(1, 2), (2, 1)])
def test_parts_join_across_the_gap(gap, count):
    row = np.array([[0, -1, -1, 0]], np.int16)
    for labels in (row, row.T.copy()):
        assert len(blobs.find_blobs(labels, np.array([gap], np.int32))[1]) == count


def test_a_narrower_side_gap_parts_a_row_but_not_a_column():
    row, gaps = np.array([[0, -1, -1, 0]], np.int16), np.array([[2], [1]], np.int32)
    assert [len(blobs.find_blobs(labels, *gaps)[1]) for labels in (row, row.T.copy())] == [2, 1]


def test_steering_is_the_variance_that_the_action_explains_and_momentum_does_not():
    # Two edges of each object step by 1 or -1: one as it is told, and one as it did before.
    tracks, actions = [], []
    for action, way in [(0, -1), (0, 1), (1, -1), (1, 1)]:
        steered, drifting = (9, 9, 8 + 2 * action), (9 - way, 9, 9 + way)
        tracks.append([[box(x, 0), box(y, 0)] for x, y in zip(steered, drifting, strict=True)])
        actions.append([0, action])
    np.testing.assert_allclose(
        control.steering(np.array(tracks), np.array(actions)), [2, 0], atol=1e-9
    )


@pytest.mark.parametrize(
    ("lit", "expected"),
    [
        (np.linspace(1, 0.2, 20), True),
        (np.linspace(0.2, 1, 20), True),
        (np.ones(20), False),  # a wall
        (np.repeat([1, 0.2], 10), False),  # one of two things that comes and goes
        (np.abs(np.linspace(-1, 1, 20)), False),  # bricks, knocked out from the middle
    ],
)
def test_a_bar_fills_from_one_side(lit, expected):
    assert gauges.is_bar(np.tile(lit, (4, 1))) == expected


def deaths(resting_steps):
    """An avatar that walks, and then rests for so many frames before each life ends."""
    walk = 5 * np.arange(control.LOOK_BACK)
    return np.array([[box(x, 0) for x in np.minimum(walk, walk[-1 - n])] for n in resting_steps])


@pytest.mark.parametrize(
    ("resting_steps", "lead"),
    [
        ([20] * 7 + [40], 20),
        ([20] * 3, 0),  # too few to tell
        ([2] * 8, 0),
        (range(8, 56, 2), 0),  # idling
        ([63] * 8, 0),  # never moved
    ],
)
def test_the_ending_lead_is_the_length_of_a_death_animation(resting_steps, lead):
    assert control.ending_lead(deaths(resting_steps)) == lead


def test_the_chance_of_a_value_is_the_mass_within_half_a_pixel():
    # With spread 1 / (2 ln 3), the logistic passes 1/4 and 3/4 at half a pixel from its centre.
    one = Outcomes(
        tf.math.log([4.0, 1.0]), tf.constant([[5.0]]), tf.constant([[0.5 / np.log(3)]], "float32")
    )
    assert np.exp(outcomes.log_prob(one, tf.constant([5.0]), True)) == pytest.approx(0.8 * 0.5)
    assert np.exp(outcomes.log_prob(one, tf.constant([5.0]), False)) == pytest.approx(0.2)
    everywhere = outcomes.log_prob(one, tf.range(-20.0, 30.0)[:, None], True)
    assert np.exp(everywhere).sum() == pytest.approx(0.8)


def test_sampling_picks_whole_outcomes_and_never_their_average():
    bounce = Outcomes(tf.math.log([0.6, 0.3, 0.1]), tf.constant([[4.2], [-4.2]]), tf.ones([2, 1]))
    noise = tf.random.stateless_uniform([5000, 3], [0, 0], 1e-6, 1.0)
    values, visible = map(np.array, outcomes.sample(bounce, noise, temperature=1, spread_share=0))
    assert set(values[visible, 0]) == {4, -4}
    assert (np.mean(visible & (values[:, 0] == 4)), np.mean(~visible)) == pytest.approx(
        (0.6, 0.1), abs=0.02
    )
    values, visible = map(np.array, outcomes.sample(bounce, noise, temperature=0, spread_share=1))
    assert np.mean(~visible) == pytest.approx(0.1, abs=0.02)
    assert np.std(values) == pytest.approx(np.pi / 3**0.5, abs=0.1)


def test_a_wide_value_is_sampled_even_where_others_take_their_centre():
    one = Outcomes(tf.constant([9.0, 0.0]), tf.zeros([1, 2]), tf.constant([[1.0, 10.0]]))
    values, _ = outcomes.sample(
        one, tf.constant([0.5, 0.5, 0.75, 0.75]), temperature=1, spread_share=0
    )
    assert values.numpy().tolist() == [0, round(10 * np.log(3))]


def test_pick_divides_the_noise_by_the_chances():
    noise = tf.constant([[0.1], [0.3], [0.69], [0.71], [1.0]])
    picked = outcomes.pick(tf.math.log([[0.2, 0.5, 0.3]] * 5), noise, temperature=1)
    assert picked.numpy().ravel().tolist() == [0, 1, 1, 2, 2]


def test_two_hot_keeps_the_mean_within_its_bounds():
    shares = outcomes.two_hot(tf.constant([-3, 0, 2.5, 10]), (-1.0, 0.0, 10.0))
    np.testing.assert_allclose(shares, [[1, 0, 0], [0, 1, 0], [0, 0.75, 0.25], [0, 0, 1]])


def test_velocity_bridges_a_flicker_but_no_longer_absence():
    track = [box(0, 0, age=2), box(50, 9), box(53, 7), box(53, 7, age=1), box(59, 7)]
    steps = views.changes(tf.constant(track, "float32")[None, :, None])[0, :, 0, :2]
    assert steps.numpy().tolist() == [[0, 0], [3, -2], [0, 0], [3, 0]]


def test_neighbours_are_the_nearest_visible_others():
    objects = tf.constant([[box(0, 0), box(1, 0, age=2), box(9, 0), box(0, 5)]], "float32")
    picks = views.nearest(objects, 1, 3)[0, 0].numpy()
    assert picks.tolist() == [[0, 0, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0]]


def test_contact_sees_a_missile_that_will_pass_through_within_the_step():
    # Boxes that reach 6 pixels are 10 apart, level with each other, and close by 20 in a step.
    seen = views.contact(*(tf.constant(pair) for pair in ([10.0, 0], [6.0, 2], [-20.0, 0])))
    np.testing.assert_allclose(seen, [4 / 8, -2 / 6, 2 * (1 - 4 / 6), 2 * (1 + 2 / 4)], atol=1e-6)


def test_cells_around_a_place_stop_at_the_edge():
    cells = views.cells_around(tf.constant([[5.0, 1.0]]), 1, (3, 10))
    assert cells.numpy().tolist() == [[0, 1, 2, 0, 1, 2, 10, 11, 12]]


def test_radar_and_bearings_point_the_right_way():
    # 8 / (16 + 8) * 3 is one bin to the right of the centre.
    radar = views.radar(tf.constant([[[8.0, 0.0], [0.0, 8.0]]]), tf.constant([[[1.0], [0.0]]]))
    np.testing.assert_allclose(radar[0], 2 * np.eye(25)[13], atol=1e-6)
    grid = np.zeros((1, 9, 9), np.float32)
    grid[0, 0, 4] = 1  # Its centre is 16 pixels above the place, so it counts one half.
    bearings = views.bearings(tf.constant(grid), tf.constant([[18.0, 18.0]]))
    np.testing.assert_allclose(bearings[0], np.log(1.5) * np.eye(9)[1], atol=1e-6)
