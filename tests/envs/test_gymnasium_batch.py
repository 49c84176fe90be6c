import gymnasium
import numpy as np
import pytest

from rlwm.core.errors import InputError
from rlwm.envs.config import EnvConfig
from rlwm.envs.images import ImageConverter
from rlwm.envs.make import make_env
from rlwm.evaluation.episodes import Baseline, play_episodes

CATCH = EnvConfig(id="rlwm/Catch-v0")


@pytest.mark.parametrize("action", [None, 0, 1, 2])
def test_random_and_constant_play_catch_under_30_percent(action):
    episodes = play_episodes(CATCH, Baseline(action), range(300), (0,))
    assert 0 < np.mean([episode.score for episode in episodes]) < 0.3


def test_following_the_ball_catches_every_one():
    env = make_env(CATCH, 30)
    frames = env.reset(range(30))
    for _ in range(9):
        ball = (frames[..., 0] == 255).any(1).argmax(1)
        paddle = frames[:, -1, :, 0].argmax(1)
        step = env.step(np.select([ball < paddle, ball > paddle], [1, 2], 0))
        frames = step.observation
    assert step.terminated.all()
    assert step.reward.tolist() == [1] * 30
    assert (step.final_observation[:, -1] == 255).any((1, 2)).all()
    assert (step.observation[:, 0] == 255).any((1, 2)).all()


def test_the_step_limit_truncates():
    env = make_env(EnvConfig(id="rlwm.envs.catch:rlwm/Catch-v0", max_episode_frames=2), 1)
    env.reset([0])
    steps = [env.step(np.array([0])) for _ in range(2)]
    assert [(step.truncated[0], step.terminated[0]) for step in steps] == [(0, 0), (1, 0)]


@pytest.mark.parametrize(
    ("shape", "dtype", "high", "expected"),
    [
        ((8, 6), np.uint8, 255, (8, 6, 1)),
        ((8, 6, 3), np.float32, 1.0, (8, 6, 3)),
        ((3, 8, 6), np.uint8, 255, (8, 6, 3)),
        ((10, 10, 7), bool, 1, (10, 10, 7)),
    ],
)
def test_any_image_becomes_a_frame_with_the_full_range(shape, dtype, high, expected):
    space = gymnasium.spaces.Box(0, high, shape, dtype)
    frame = ImageConverter(space, CATCH)(space.high)
    assert (frame.shape, frame.dtype, frame.min()) == (expected, np.uint8, 255)


def test_resizing_averages_areas():
    config = EnvConfig(id="x", height=1, width=2, color="gray")
    image = np.array([[0, 100, 7, 7], [100, 200, 7, 7]], np.uint8)[..., None].repeat(3, -1)
    frame = ImageConverter(gymnasium.spaces.Box(0, 255, image.shape, np.uint8), config)(image)
    assert frame.tolist() == [[[100], [7]]]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"id": "CartPole-v1", "height": 8}, "env.height=null"),
        ({"id": "Nowhere-v0"}, "cannot make 'Nowhere-v0'"),
        ({"id": "no_such_module:Id-v0"}, "no_such_module"),
        ({"id": "ALE/Pong-v5"}, "env.game=pong"),
        ({"id": "rlwm/Catch-v0", "kwargs": {"sise": 3}}, "env.kwargs"),
    ],
)
def test_an_unusable_env_is_refused_by_name(settings, message):
    with pytest.raises(InputError, match=message):
        make_env(EnvConfig(**settings), 1)
