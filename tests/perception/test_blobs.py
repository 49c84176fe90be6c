import numpy as np
import pytest
import scipy.ndimage
from hypothesis import given, settings
from hypothesis import strategies as st

from rlwm.config.loading import load_experiment
from rlwm.core.types import Clip, EnvSpec
from rlwm.envs.config import EnvConfig
from rlwm.envs.gymnasium_env import GymnasiumBatch
from rlwm.perception import blobs as b
from rlwm.perception.components import AREA, find_blobs
from rlwm.perception.tiles import TILE_COUNT, tile_code

SPEC = EnvSpec((210, 160, 1), ("NOOP", "LEFT", "RIGHT"))


def frame(*sprites):
    """Each sprite is a colour, left, top, width and height."""
    pixels = np.zeros(SPEC.observation_shape, np.uint8)
    for colour, left, top, width, height in sprites:
        pixels[top : top + height, left : left + width] = colour
    return pixels


def rows_of(table, colour):
    rows = table[: table[b.FACTS_ROW, b.BLOB_COUNT]].astype(int)
    return rows[rows[:, b.COLOUR] == colour]


def pixels_moved(rows):
    return ((rows[:, b.VX : b.VY + 1] - b.NO_MOTION) / 2).tolist()


class Footage:
    def __init__(self, frames, actions):
        self.frames, self.actions = np.array(frames), np.array(actions)

    def __len__(self):
        return len(self.frames)

    def clips(self):
        yield Clip(self.frames, self.actions, None)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(0, 2**32), st.integers(1, 12), st.integers(1, 12))
def test_components_are_those_that_scipy_finds(seed, height, width):
    labels = np.random.default_rng(seed).integers(3, size=(height, width), dtype=np.uint8)
    expected = []
    for label in range(3):
        found, _ = scipy.ndimage.label(labels == label, np.ones((3, 3)))
        expected += np.bincount(found.ravel())[1:].tolist()
    assert sorted(find_blobs(labels, np.zeros(3, np.int32))[1][:, AREA]) == sorted(expected)


def test_a_blob_has_its_box_and_its_motion_and_a_new_one_has_none():
    frames = [frame((50, 20, 30, 8, 6)), frame((50, 23, 28, 8, 6), (90, 24, 40, 2, 2))]
    table = b.Blobs(SPEC).encode(np.array(frames), None)[1]
    assert rows_of(table, 50)[:, b.LEFT : b.HEIGHT + 1].tolist() == [[23, 28, 8, 6]]
    assert (pixels_moved(rows_of(table, 50)), pixels_moved(rows_of(table, 90))) == (
        [[3, -2]],
        [[0, 0]],
    )


def test_when_one_dot_of_a_row_goes_the_others_stay_still():
    dots = [(50, left, 30, 2, 2) for left in range(20, 60, 4)]
    table = b.Blobs(SPEC).encode(np.array([frame(*dots), frame(*dots[1:])]), None)[1]
    assert pixels_moved(rows_of(table, 50)) == [[0, 0]] * 9


def test_on_a_crowded_screen_a_far_moving_blob_is_kept_with_the_nearest_still_ones():
    dots = [(50, x, y, 1, 1) for x in range(0, 160, 6) for y in range(0, 190, 10)]
    frames = [frame(*dots, (90, left, 200, 4, 4)) for left in range(0, 8, 2)]
    perception = b.Blobs(SPEC)
    frames[0] = frame((90, 0, 200, 4, 4))
    table = perception.encode(np.array(frames), None)[-1]
    assert len(dots) // 3 > b.MAX_BLOBS == table[b.FACTS_ROW, b.BLOB_COUNT]
    assert pixels_moved(rows_of(table, 90)) == [[2, 0]]
    assert np.abs(rows_of(table, 50)[:, b.LEFT : b.TOP + 1] - [80, 105]).sum(1).max() < 70


def test_control_is_the_motions_covariance_with_the_stick_less_chance():
    # For 400 frames the stick goes right, right, left, left. Colour 1 follows it, and 2 opposes it.
    stick = np.tile([1, 1, -1, -1], 100)
    tables = np.zeros((400, 2, b.COLUMNS), np.uint8)
    tables[..., b.WIDTH] = tables[..., b.HEIGHT] = 4
    tables[..., b.COLOUR], tables[..., b.VY] = [1, 2], b.NO_MOTION
    tables[..., b.VX] = b.NO_MOTION + stick[:, None] * [3, -3]
    control = b.control(tables, np.stack([stick, 0 * stick], 1))
    # The step before counts half, and agrees as often as not. Chance is 2.5 / sqrt(400).
    assert control[1].max() == pytest.approx(1 - 0.125)
    assert np.flatnonzero(control.any(1)).tolist() == [1]


def test_the_player_is_told_from_scrolling_scenery_and_spare_lives_and_kept_while_hidden():
    actions = np.random.default_rng(0).integers(3, size=1000)
    lefts = 80 + np.cumsum(np.array([0, -1, 1])[actions])
    others = [((200, 4, 4, 8, 8), (70, 150 - left, 60, 10, 10)) for left in lefts]
    frames = [
        frame((200, left, 150, 8, 8), *rest) for left, rest in zip(lefts, others, strict=True)
    ]
    perception = b.Blobs(SPEC)
    assert perception.encode(np.array(frames[:1]), None)[0, b.FACTS_ROW, b.PLAYER] == b.NO_PLAYER
    perception.prepare(Footage(frames, actions))
    restored = b.Blobs(SPEC)
    restored.set_arrays(perception.get_arrays())
    tables = restored.encode(np.array([*frames[:50], frame(*others[50])]), None)
    assert tables[:, 0, b.LEFT].tolist() == [*lefts[:50], lefts[49]]
    assert tables[-2:, b.FACTS_ROW, b.PLAYER].tolist() == [b.PLAYER_SEEN, b.PLAYER_HIDDEN]


def test_the_paddle_is_found_in_real_pong_though_the_stick_is_turned():
    env, rng = GymnasiumBatch(EnvConfig(game="pong", color="gray"), 1), np.random.default_rng(0)
    env.reset([0])
    actions = rng.integers(6, size=500).repeat(2)
    frames = [env.step(actions[t : t + 1]).observation[0] for t in range(len(actions))]
    env.close()
    perception = b.Blobs(env.spec)
    perception.prepare(Footage(frames, actions))
    tables = perception.encode(np.array(frames), None)
    assert np.mean(tables[:, 0, b.LEFT] == 140) > 0.95


def test_ghosts_that_flicker_in_real_ms_pacman_stay_among_the_presets_blobs():
    def share_of_steps_with_the_rarest_ghost(*overrides):
        config = load_experiment("atari100k_model_free", ["env.game=ms_pacman", *overrides]).env
        env = GymnasiumBatch(config, 1)
        env.reset([0])
        frames = [env.step(np.array([1])).observation[0] for _ in range(130)]
        env.close()
        tables = b.Blobs(env.spec).encode(np.array(frames[80:]), None)  # after the opening tune
        greys = (131, 132, 151)
        return min(np.mean([len(rows_of(table, grey)) > 0 for table in tables]) for grey in greys)

    assert share_of_steps_with_the_rarest_ghost() > 0.9
    assert share_of_steps_with_the_rarest_ghost("env.max_pool=false") < 0.5


def test_features_hold_the_last_action_and_leave_the_encoding_as_it_was():
    perception = b.Blobs(SPEC)
    encoding = perception.encode(np.array([frame((50, 20, 30, 8, 6))] * 2), None)
    seen = perception.features(perception.observe(None, encoding, np.int32([2, 1]), None))
    assert seen[:, b.FACTS_ROW, b.ACTION].tolist() == [2, 1]
    assert not encoding[:, b.FACTS_ROW, b.ACTION].any()


def test_a_blobs_neighbour_is_the_nearest_that_moves_in_another_way():
    def sprites(step):
        hat, body = (50, 20 + step, 30, 4, 4), (60, 20 + step, 34, 4, 4)
        return frame(hat, body, (70, 40, 30 + step, 4, 4), (80, 120, 100 - step, 4, 4))

    table = b.Blobs(SPEC).encode(np.array([sprites(0), sprites(1)]), None)[1]
    neighbours = [rows_of(table, colour)[0, b.NEIGHBOUR] for colour in (50, 70, 80)]
    assert table[neighbours[:2], b.COLOUR].tolist() == [70, 50]
    assert neighbours[2] == 0


def tiles_of(*frames):
    return set(tile_code(b.Blobs(SPEC).encode(np.array(frames), None)[-1:]).rows.tolist())


def test_a_sprite_of_a_new_colour_shares_a_tile_with_a_known_one_that_moves_alike():
    def approaching(colour):
        return tiles_of(frame((colour, 20, 30, 8, 6)), frame((colour, 24, 30, 8, 6)))

    at_rest = tiles_of(*[frame((50, 24, 30, 8, 6))] * 2)
    assert len(approaching(50) & approaching(90) - at_rest) == 1


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(0, 2**32), st.integers(1, 300), st.integers(1, 300), st.sampled_from([1, 3]))
def test_any_frames_give_tiles_that_repeat_for_a_seed(seed, height, width, channels):
    frames = np.random.default_rng(seed).integers(4, size=(3, height, width, channels), dtype="u1")
    perception = b.Blobs(EnvSpec(frames.shape[1:], SPEC.action_names))
    tables = perception.encode(60 * frames, None)
    in_parts = perception.encode(60 * frames[1:], tables[0])
    np.testing.assert_equal(in_parts, tables[1:])
    first, again = (tile_code(tables, np.random.default_rng(seed), 0.5) for _ in range(2))
    np.testing.assert_equal(first, again)
    assert first.starts[-1] == len(first.rows) < 0.85 * len(tile_code(tables).rows)
    assert first.rows.max() < TILE_COUNT
