import contextlib

import ale_py
import numpy as np
import pytest

from rlwm.core.errors import InputError
from rlwm.envs.config import EnvConfig
from rlwm.envs.make import env_spec, make_env


def atari(count=1, **settings):
    return contextlib.closing(make_env(EnvConfig(**settings), count))


def play(env, seeds, actions):
    frames = [env.reset(seeds)]
    frames += [env.step(np.array(row)).observation for row in actions]
    return np.stack(frames)


def until_the_end(env, action):
    steps = [env.step(np.array([action]))]
    while not steps[-1].ended[0]:
        steps.append(env.step(np.array([action])))
    return steps


@pytest.mark.parametrize("skip", [1, 4, 5])
def test_one_step_advances_the_emulator_by_exactly_the_frame_skip(skip):
    with atari(game="pong", frame_skip=skip, max_noops=0, max_pool=False, color="gray") as env:
        frames = play(env, [0], [[0]] * (100 // skip))
    emulator = ale_py.ALEInterface()
    emulator.setFloat("repeat_action_probability", 0.0)
    emulator.loadROM(ale_py.roms.get_rom_path("pong"))
    emulator.reset_game()
    for _ in range(100):
        emulator.act(ale_py.Action.NOOP)
    np.testing.assert_array_equal(frames[-1, 0, ..., 0], emulator.getScreenGrayscale().squeeze())


def test_shape_colour_and_action_set_follow_the_settings():
    spec = env_spec(EnvConfig(game="pong"))
    assert spec.observation_shape == (210, 160, 3)
    assert spec.action_names[:2] == ("NOOP", "FIRE")
    assert spec.action_count == 6
    spec = env_spec(
        EnvConfig(game="pong", height=30, width=20, color="gray", full_action_space=True)
    )
    assert (spec.observation_shape, spec.action_count) == ((30, 20, 1), 18)


def test_a_game_depends_only_on_its_own_seed_and_actions():
    actions = np.random.default_rng(0).integers(6, size=(60, 3))
    with atari(3, game="pong", sticky_actions=0.25) as env:
        together = play(env, [5, 6, 7], actions)
    with atari(game="pong", sticky_actions=0.25) as env:
        np.testing.assert_array_equal(play(env, [6], actions[:, 1:2])[:, 0], together[:, 1])
        assert not np.array_equal(play(env, [5], actions[:, 1:2])[:, 0], together[:, 1])


def test_without_no_ops_only_sticky_actions_make_seeds_differ():
    actions = np.random.default_rng(0).integers(6, size=(60, 1)).repeat(2, 1)
    for sticky, same in ((0.0, True), (0.5, False)):
        with atari(2, game="pong", max_noops=0, sticky_actions=sticky) as env:
            frames = play(env, [1, 2], actions)
        assert np.array_equal(frames[:, 0], frames[:, 1]) == same


def test_lost_lives_are_reported_and_only_the_last_ends_the_game():
    with atari(game="breakout") as env:
        env.reset([0])
        while not env.step(np.array([1])).life_lost[0]:
            pass
        env.reset([0])  # Restores all five lives.
        steps = until_the_end(env, action=1)
    assert sum(step.life_lost[0] for step in steps) == 5
    assert steps[-1].terminated[0]
    assert not steps[-1].truncated[0]


def test_the_frame_cap_spans_lives_and_truncates_with_the_true_last_frame():
    with atari(game="breakout", max_episode_frames=240, max_noops=0) as env:
        first = env.reset([0])
        steps = until_the_end(env, action=1)
    assert len(steps) == 60
    assert any(step.life_lost[0] for step in steps)
    assert (steps[-1].truncated[0], steps[-1].terminated[0]) == (True, False)
    np.testing.assert_array_equal(steps[-1].observation, first)
    assert not np.array_equal(steps[-1].final_observation, first)


def test_rewards_are_not_clipped():
    with atari(game="ms_pacman") as env:
        env.reset([0])
        assert max(env.step(np.array([2])).reward[0] for _ in range(120)) == 10


@pytest.mark.parametrize("actions", [[6], [-1], [0.5], [0, 0]])
def test_a_bad_action_is_refused_before_it_can_hang_the_emulator(actions):
    with atari(game="pong") as env:
        env.reset([0])
        with pytest.raises(InputError, match="from 0 to 5"):
            env.step(np.array(actions))
