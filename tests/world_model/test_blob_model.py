import numpy as np
import pytest
import tensorflow as tf

import rlwm
from rlwm.agents.q_lambda.lookahead import Lookahead, nearest_movers
from rlwm.core.types import EnvSpec, Imagined
from rlwm.envs.gymnasium_env import GymnasiumBatch
from rlwm.evaluation.play import Controls, Keys, Session
from rlwm.loop.wiring import build_networks
from rlwm.perception import blobs
from rlwm.perception.blobs import FACTS_ROW, Blobs, moves
from rlwm.runs.folder import RunFolder
from rlwm.world_model.blobs.model import boxes
from rlwm.world_model.blobs.motion import colour_ahead, facts_of, moved, next_velocities

SCREEN = (210, 160, 1)
ACTIONS = ("NOOP", "FIRE", "RIGHT", "LEFT", "LEFTFIRE")


def frames_of(*scenes):
    """Each scene lists the colour, left and top of some sprites of 4 x 6 pixels."""
    frames = np.zeros((len(scenes), *SCREEN), np.uint8)
    for frame, scene in zip(frames, scenes, strict=True):
        for colour, left, top in scene:
            frame[top : top + 6, left : left + 4] = colour
    return frames


def tables_of(*scenes):
    return Blobs(EnvSpec(SCREEN, ACTIONS)).encode(frames_of(*scenes), None).astype(np.int64)


def test_actions_that_differ_by_the_button_alone_are_one_move():
    assert moves(ACTIONS).tolist() == [0, 0, 2, 3, 3]
    assert moves(("0", "1", "2")).tolist() == [0, 1, 2]


def test_a_blobs_target_is_the_velocity_of_what_it_became():
    before, after = [(50, 20, 20), (50, 90, 40), (70, 9, 99)], [(50, 23, 20), (50, 90, 38)]
    tables = tables_of(before, after)
    velocity, found = (x.numpy()[0] for x in next_velocities(tables[:1], tables[1:]))
    assert np.flatnonzero(found).tolist() == [0, 1, 2]  # Row 0 is the background, and 3 is gone.
    assert velocity[:3].tolist() == [[0, 0], [6, 0], [0, -4]]


def test_a_step_moves_what_may_move_and_takes_the_focus_with_the_player():
    table = tables_of([(50, 22, 20), (70, 9, 99)], [(50, 20, 20), (70, 9, 99)])[1:]
    table[0, [0, 1]] = table[0, [1, 0]]
    table[0, FACTS_ROW, blobs.PLAYER] = blobs.PLAYER_SEEN
    velocity = tf.broadcast_to([-60.0, 4.2], [1, blobs.MAX_BLOBS, 2])
    later = moved(table, facts_of(table), velocity).numpy()[0]
    assert later[0, [blobs.LEFT, blobs.TOP, blobs.VX, blobs.VY]].tolist() == [0, 22, 68, 132]
    assert later[FACTS_ROW, [blobs.FOCUS_X, blobs.FOCUS_Y]].tolist() == [2, 25]
    np.testing.assert_equal(later[1:FACTS_ROW], table[0, 1:FACTS_ROW])


def test_the_colour_ahead_is_that_which_the_stick_points_at():
    table = tables_of([(50, 80 + 9, 105), (70, 80, 105 - 14)]).repeat(3, 0)
    ahead = colour_ahead(table, tf.constant([[1, 0], [0, -1], [-1, 0]], tf.int64))
    assert ahead.numpy().ravel().tolist() == [50, 70, 0]


def test_boxes_draw_a_screen_of_rectangles_exactly():
    scene = [(50, 20, 20), (70, 156, 204)]
    np.testing.assert_equal(boxes(tables_of(scene)[0], SCREEN), frames_of(scene)[0])


class Slider:
    """A model in which RIGHT adds 3 to every number, and LEFT takes away 6."""

    encoding_version = 0

    def imagine(self, state, action, seed):
        step = tf.gather([0, 0, 3, -6, -6], action)[:, None, None]
        return Imagined(tf.cast(tf.cast(state, tf.int32) + step, tf.uint8), None, None)


def filled(*numbers):
    return np.uint8(numbers)[:, None, None] * np.ones(blobs.BLOB_TABLE_SHAPE, np.uint8)


def test_a_lookahead_averages_the_values_along_each_held_move():
    starts = range(50, 110, 10)  # more than one call of the model takes

    def value(tables):
        assert (starts == tables[..., FACTS_ROW, blobs.ACTION].T).all()  # as they really were
        return tables[..., 0, blobs.LEFT].astype(float) * np.arange(6)[:, None]

    lookahead = Lookahead(Slider(), ACTIONS, value)
    # Steps 2 and 4 are on average 0, 9 and -18 away, of which the mean is -3.
    expected = np.outer(range(6), [3, 3, 12, -15, -15])
    np.testing.assert_equal(lookahead.advantages(filled(*starts), 4), expected)
    np.testing.assert_equal(lookahead.advantages(filled(*starts), 3), expected * 2 / 3)


def test_a_search_finds_what_lies_past_a_turn_that_no_held_move_reaches():
    worth = np.zeros(256)
    worth[[100, 106, 94, 76]] = 2, 1, 9, 4  # 94 is two steps right, then two left, or the reverse.
    lookahead = Lookahead(Slider(), ACTIONS, lambda tables: worth[tables[..., 0, blobs.LEFT]])
    tables, prior = filled(100), np.array([[0, 0.25, 0, 0, 0]])
    assert lookahead.advantages(tables, 4).argmax() == 0
    assert lookahead.search(tables, prior, 4, 8).tolist() == [[2, 2.25, 5, 4.5, 4.5]]
    assert lookahead.search(tables, prior, 4, 2).tolist() == [[2, 2.25, 5, -np.inf, -np.inf]]
    assert lookahead.search(tables, prior, 1, 2).tolist() == [[2, 2.25, 0, 9, 9]]


def test_a_lookahead_moves_the_nearest_moving_blobs_first():
    far, still, near = (50, 0, 0), (60, 80, 100), (70, 100, 150)
    table = tables_of([(50, 2, 0), still, (70, 100, 152)], [far, still, near])[1:]
    order = nearest_movers(table.astype(np.uint8))[0]
    # Row 0 is always first.
    assert table[0, order[:5], blobs.COLOUR].tolist() == [50, 70, 0, 60, 0]
    assert order[4] == table[0, FACTS_ROW, blobs.BLOB_COUNT]


@pytest.mark.slow
def test_the_preset_learns_catch_and_its_model_serves_every_tool(tmp_path):
    settings = {
        "env": {"id": "rlwm/Catch-v0"},
        "loop": {"real_steps": 5120, "real_steps_per_iteration": 1024, "real_rollout_steps": 16},
        "loop.exploration": {"random_steps": 1024, "max_hold": 4},
        "experience.held_out_share": 0.1,
        "agent": {"warmup_steps": 512, "sequence_length": 9},
        "evaluation.episodes": 100,
    }
    run = rlwm.train("atari100k_cpu", settings, out=tmp_path)
    held = [lambda features, a=a: np.full(len(features), a) for a in range(3)]
    baselines = [run.evaluate(50, agent=agent).mean for agent in ("random", *held)]
    assert run.scores["mean"] >= 0.9 > 3 * max(baselines)
    last = run.metrics[-1]
    assert last["held_out/pixels_off/model"] < 0.5 * last["held_out/pixels_off/steady"]

    run = rlwm.load(tmp_path)
    assert run.evaluate(20).scores == run.scores["scores"][:20]
    planned = run.evaluate(20, agent=rlwm.Planner(horizon=4))
    assert planned.mean > 2 * max(baselines)
    assert run.evaluate(1, agent=rlwm.Planner(horizon=4)).scores == planned.scores[:1]
    blind = rlwm.Planner(rollouts=1, horizon=2, rollout_policy="random")
    assert len(run.evaluate(2, agent=blind).scores) == 2
    assert len(run.inspect(clips=4)["moving_pixel_error"]) > 1
    dream = run.dream_env(num_envs=2)
    first, _ = dream.reset(seed=0)
    assert not np.array_equal(dream.step(np.array([0, 2]))[0], first)
    assert len(dream.render()) == 2

    networks = build_networks(run.config)
    networks.restore(RunFolder(tmp_path).latest_checkpoint())
    game = GymnasiumBatch(run.config.env, 1)
    parts = (game, networks.model, networks.agent)
    session = Session(*parts, "dream", seed=0, temperature=0, rewards="root")
    controls, before = Controls(session), session.picture()
    for keys in (["t"], []):
        controls.tick(Keys(keys, frozenset()))
    assert controls.status().startswith("agent")
    assert not np.array_equal(session.picture(), before)
