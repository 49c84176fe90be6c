"""Finding objects: in real Atari frames, and in drawn ones for what those seldom show."""

import numpy as np
import pytest

from rlwm.core.errors import InputError
from rlwm.core.types import EnvSpec
from rlwm.world_model.objects.config import ObjectsConfig
from rlwm.world_model.objects.layout import AGE, CELL, HEIGHT, LEFT, SHADE, TOP, WIDTH
from rlwm.world_model.objects.model import ObjectModel
from rlwm.world_model.objects.scene import STRANGER
from tests.world_model.objects.films import SPEC, Film, drawn, prepared, surveyed, tracks


def test_the_steered_object_comes_first_and_twins_keep_their_slots():
    film = drawn(400)
    objects = tracks(prepared(SPEC, film), film.frames)
    assert objects[0, :, LEFT + 1 : HEIGHT + 1].tolist() == [[58, 8, 2], [30, 4, 4], [30, 4, 4]]
    assert (objects[..., AGE] == 0).all()
    assert set(np.diff(objects[:, 1:, LEFT], axis=0).ravel()) == {2, -58}


def test_an_object_that_appears_late_gets_a_new_slot_and_the_others_keep_theirs():
    model, longer = prepared(SPEC, drawn(200)), drawn(500, latecomer_from=300)
    before, versions = tracks(model, longer.frames), (model.encoding_version, model.graph_version)
    model.prepare(longer)
    after = tracks(model, longer.frames)
    np.testing.assert_array_equal(after[:, :3], before)
    assert (after[:, 3, AGE] == 0).tolist() == [False] * 300 + [True] * 200
    assert (model.encoding_version, model.graph_version) == (versions[0] + 1, versions[1] + 1)


def test_a_car_in_a_colour_never_seen_stays_in_its_slot_as_a_stranger():
    film = drawn(400)
    model = prepared(SPEC, film)
    repainted = np.where(film.frames == 100, np.uint8(77), film.frames)
    usual, changed = tracks(model, film.frames[:10]), tracks(model, repainted[:10])
    midway = tracks(model, np.concatenate([film.frames[:5], repainted[5:10]]))
    np.testing.assert_array_equal(midway[..., LEFT:], usual[..., LEFT:])
    assert (midway[:, 1:, SHADE] == STRANGER).all(1).tolist() == [False] * 5 + [True] * 5
    assert (changed[..., AGE] == 0).all()
    assert tracks(prepared(SPEC, film, borrowing=False), repainted[:10])[:, 1:, AGE].all()


def test_the_avatar_is_followed_through_a_change_of_colour_and_a_shower_of_specks():
    film = drawn(400)
    model, frames = prepared(SPEC, film), film.frames[:10].copy()
    frames[5:, 58:][frames[5:, 58:] == 200] = 77
    frames[:5, 30:56:3, ::3] = 78
    frames[:5, 30:34] = 0
    usual = tracks(model, film.frames[:10])[:, 0]
    np.testing.assert_array_equal(tracks(model, frames)[:, 0, LEFT:], usual[:, LEFT:])


def test_a_borrower_gives_way_when_the_slots_own_object_returns():
    film = drawn(400)
    model, frames = prepared(SPEC, film), film.frames[:8].copy()
    frames[:5][frames[:5] == 100] = 0
    frames[:, 40:44, 10:14] = 77
    assert [sorted(row) for row in tracks(model, frames)[[4, 5], 1:, TOP].tolist()] == [
        [30, 40],
        [30, 30],
    ]


def test_a_ball_stays_whole_where_it_touches_a_wall_of_its_own_colour():
    film, t = drawn(1200), np.arange(1200)
    film.frames[:, 36:40] = 230
    places = np.stack([t * 7 % 61, 40 + np.abs(t % 22 - 11)], 1)
    for frame, (x, y) in zip(film.frames, places, strict=True):
        frame[y : y + 2, x : x + 2] = 230
    model = prepared(SPEC, film)
    ball = tracks(model, film.frames)[:, model.scene.slots.home[:, 0].tolist().index(230)]
    assert ball[:, LEFT : HEIGHT + 1].tolist() == [[x, y, 2, 2] for x, y in places]


def test_an_enemy_of_the_avatars_colour_does_not_walk_off_with_its_slot():
    film = drawn(900)
    paddle = tracks(prepared(SPEC, film), film.frames)[:, 0, LEFT]
    enemy = np.append(2 * np.arange(800), -2 * np.arange(100)) % 56
    for frame, x in zip(film.frames, enemy, strict=True):
        frame[58:60, x : x + 8], frame[59, x + 1 : x + 7 : 2] = 200, 0
    apart = np.abs(paddle - enemy) > 14
    followed = tracks(prepared(SPEC, film), film.frames)[:, 0, LEFT]
    np.testing.assert_array_equal(followed[apart], paddle[apart])


def belted_fighters():
    """The avatar's places, an enemy's of the same colour, and the film. A belt cuts each in two."""
    film = drawn(900)
    avatar, enemy = tracks(prepared(SPEC, film), film.frames)[:, 0, LEFT], 2 * np.arange(900) % 56
    film.frames[:, 58:60] = 0
    for frame, x, other in zip(film.frames, avatar, enemy, strict=True):
        frame[46:60, x : x + 8] = frame[44:60, other : other + 6] = 200
        frame[51:55] = 0
    return avatar, enemy, film


def test_a_belted_avatar_stays_whole_and_apart_from_an_enemy_of_its_colour_beside_it():
    avatar, enemy, film = belted_fighters()
    between = np.maximum(avatar - enemy - 6, enemy - avatar - 8)
    beside = (between > 1) & (between <= 6)
    boxes = tracks(prepared(SPEC, film), film.frames)[beside, 0, LEFT : HEIGHT + 1]
    assert len(boxes) > 50
    assert boxes.tolist() == [[x, 46, 8, 14] for x in avatar[beside]]


def test_a_checkpoint_without_side_gaps_joins_alike_in_both_directions():
    model = prepared(SPEC, belted_fighters()[2])
    arrays, gaps = model.get_arrays(), model.scene.lookup.gaps.tolist()
    model.set_arrays(arrays)
    assert model.scene.lookup.side_gaps.tolist() != gaps
    del arrays["lookup/side_gaps"]
    model.set_arrays(arrays)
    assert model.scene.lookup.side_gaps.tolist() == gaps


def test_colours_of_one_sprite_join_and_a_colour_that_sprites_share_is_dropped():
    film = drawn(400)
    frames = film.frames[..., 0]
    frames[:, 34:36][frames[:, 30:32] == 100] = 120  # the cars' wheels
    frames[:, 29][frames[:, 30] == 100] = 90  # hats on the cars, and on a walker among them
    for t, frame in enumerate(frames):
        x = 57 - 3 * t % 57
        frame[23:27, x : x + 3], frame[22, x : x + 3] = 150, 90
    model = prepared(SPEC, film)
    boxes = model.scene.slots.usual_box[1:, 1:].tolist()
    assert sorted(boxes) == [[23, 3, 4], [30, 4, 6], [30, 4, 6]]
    assert not model.encode(film.frames[:1], None)[0, -256:].reshape(16, 16)[5:10].any()


def test_what_moves_far_from_the_action_gets_no_slot():
    film = drawn(400)
    tall = Film(np.pad(film.frames, [(0, 0), (60, 0), (0, 0), (0, 0)]), film.actions)
    for t, frame in enumerate(tall.frames):
        frame[2:4, t % 60 : t % 60 + 2] = 150
    model = prepared(EnvSpec((124, 64, 1), SPEC.action_names), tall)
    assert model.scene.slots.usual_box[:, 1].tolist() == [118, 90, 90]


def test_a_pattern_that_scrolls_by_out_of_reach_gets_no_slot():
    film = drawn(400)
    for t, frame in enumerate(film.frames):
        for x in (t % 15 + 15 * copy for copy in range(4)):
            frame[5:8, x : x + 3] = 150
    assert prepared(SPEC, film).scene.slots.home[:, 0].tolist() == [200, 100, 100]


def test_a_gauge_is_followed_by_its_length():
    film, lengths = drawn(400), 30 - np.arange(400) // 8 % 25
    for frame, length in zip(film.frames, lengths, strict=True):
        frame[2:5, 20:50], frame[2:5, 20 : 20 + length] = 40, 220
    objects = tracks(prepared(SPEC, film), film.frames)
    assert objects.shape[1] == 4
    np.testing.assert_array_equal(objects[:, 1, WIDTH], lengths)
    assert len(prepared(SPEC, film, gauges=False).scene.slots.kind) == 3


def test_an_avatar_and_a_gauge_that_come_to_rest_keep_their_slots():
    film = drawn(2000)
    for t, frame in enumerate(film.frames):
        frame[2:5, 20 : 50 - t // 8 * (t < 200)] = 220
    film.frames[200:, 58:60] = film.frames[199, 58:60]
    model = prepared(SPEC, Film(film.frames[:200], film.actions[:200]))
    before = tracks(model, film.frames[:300])
    model.prepare(film)
    np.testing.assert_array_equal(tracks(model, film.frames[:300]), before)


def test_slow_structure_lives_in_the_grid_and_is_drawn_from_it():
    film = drawn(400)
    model = prepared(SPEC, film)
    encodings = model.encode(film.frames, None)[[100, 150]]
    state = model.observe(model.initial_state(2), encodings, np.zeros(2, "i"), np.ones(2, bool))
    assert state.grid.numpy().reshape(2, 16, 16)[:, 12 // CELL, 20 // CELL].tolist() == [16, 0]
    np.testing.assert_array_equal(model.render(state)[:, 8:], film.frames[[100, 150], 8:])


def test_a_swarm_is_drawn_whole_though_few_of_it_have_slots():
    film = drawn(400)
    for t, frame in enumerate(film.frames):
        for row, column in np.ndindex(3, 5):
            top, left = 24 + 12 * row, CELL * (t % 3) + 12 * column
            frame[top : top + CELL, left : left + CELL] = 150
    model = prepared(SPEC, film)
    assert np.count_nonzero(model.scene.slots.home[:, 0] == 150) < 15
    encodings = model.encode(film.frames, None)[[100]]
    state = model.observe(model.initial_state(1), encodings, np.zeros(1, "i"), np.ones(1, bool))
    np.testing.assert_array_equal(model.render(state)[0, 24:52], film.frames[100, 24:52])


def test_encoding_frame_by_frame_equals_encoding_a_clip():
    film = drawn(200)
    model, previous = prepared(SPEC, film), None
    for frame, expected in zip(film.frames, model.encode(film.frames, None), strict=True):
        previous = model.encode(frame[None], previous)[0]
        np.testing.assert_array_equal(previous, expected)


def test_ms_pacman_is_found_among_the_ghosts_and_so_is_her_death_animation():
    model = surveyed("ms_pacman", 2400)
    assert model.scene.slots.home[0, 0] == 167
    assert 15 <= model.ending_lead <= 20
    restored = ObjectModel(model.config, EnvSpec((210, 160, 1), tuple("123456789")))
    restored.set_arrays(model.get_arrays())
    assert restored.ending_lead == model.ending_lead


@pytest.mark.parametrize(("game", "count", "avatar_gray"), [("pong", 3, 147), ("breakout", 2, 110)])
def test_real_games_split_into_their_paddles_and_ball(game, count, avatar_gray):
    slots = surveyed(game, 1200).scene.slots
    assert (len(slots.kind), slots.home[0, 0]) == (count, avatar_gray)
    assert slots.usual_box[0, 2:].max() > 12
    assert slots.usual_box[1, 2:].max() < 8


@pytest.mark.parametrize(
    ("game", "warns"), [("robotank", True), ("battle_zone", True), ("seaquest", False)]
)
def test_a_3d_view_gets_the_warning_and_shimmering_water_does_not(game, warns, caplog):
    surveyed(game, 1000)
    assert ("world_model.name=pixel" in caplog.text) == warns


def test_a_screen_without_objects_warns_once_and_still_dreams(caplog):
    stripes = [np.roll(np.arange(64, dtype=np.uint8) // 8 * 30, t) for t in range(100)]
    film = Film(np.array(stripes)[:, :, None, None].repeat(64, 2), np.zeros(100, int))
    model = prepared(SPEC, Film(film.frames[:50], film.actions[:50]))
    model.prepare(film)
    assert (model.encoding_version, caplog.text.count("world_model.name=pixel")) == (2, 1)
    action = np.zeros(2, np.int32)
    encodings = model.encode(film.frames[:2], None)
    state = model.observe(model.initial_state(2), encodings, action, np.ones(2, bool))
    assert np.isfinite(model.features(model.imagine(state, action, [0, 0]).state)).all()


def test_frames_too_large_for_the_encoding_are_refused():
    with pytest.raises(InputError, match=r"Set env\.height"):
        ObjectsConfig().cost(EnvSpec((300, 200, 3), ("A",)))


@pytest.mark.parametrize(
    "settings", [{}, {"slots": 3, "neighbours": 0, "blocks": 1, "outcomes": 2}]
)
def test_the_estimated_size_is_the_built_size(settings):
    config = ObjectsConfig(**settings)
    model, cost = ObjectModel(config, SPEC), config.cost(SPEC)
    assert cost.parameters == model.network.count_params()
    assert cost.feature_shape == model.features(model.initial_state(1)).shape[1:]
    assert cost.encoding_bytes == model.encode(drawn(1).frames, None).nbytes
