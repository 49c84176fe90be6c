"""Atari games, through the emulator's native vector env."""

from collections.abc import Sequence

import numpy as np
from ale_py.vector_env import AtariVectorEnv

from rlwm.core.types import Array, EnvSpec, Step
from rlwm.envs.actions import checked_actions
from rlwm.envs.config import EnvConfig

SCREEN_HEIGHT, SCREEN_WIDTH = 210, 160


class AtariEnv:
    """Every protocol setting is passed explicitly, because the emulator's defaults change."""

    def __init__(self, config: EnvConfig, count: int, threads: int) -> None:
        height, width = config.height or SCREEN_HEIGHT, config.width or SCREEN_WIDTH
        self._env = AtariVectorEnv(
            config.label,
            count,
            num_threads=min(threads, count),
            frameskip=config.frame_skip,
            maxpool=config.max_pool and config.frame_skip > 1,
            repeat_action_probability=config.sticky_actions,
            noop_max=config.max_noops + 1,  # The emulator's bound is exclusive.
            use_fire_reset=config.fire_on_reset,
            full_action_space=config.full_action_space,
            max_num_frames_per_episode=config.max_episode_frames,
            img_height=height,
            img_width=width,
            grayscale=config.color == "gray",
            stack_num=1,
            autoreset_mode="SameStep",
            reward_clipping=False,
            # Both of these hide the difference between a lost life and a game over.
            episodic_life=False,
            life_loss_info=False,
        )
        self.spec = EnvSpec(
            (height, width, 1 if config.color == "gray" else 3),
            tuple(action.name for action in self._env.ale.get_action_set()),
        )
        self._lives = np.zeros(count, np.int32)

    def reset(self, seeds: Sequence[int]) -> Array:
        observation, info = self._env.reset(seed=np.array(seeds))
        self._lives = info["lives"]
        self.opening_frames = info["episode_frame_number"]  # played before the first observation
        return self._frames(observation)

    def step(self, actions: Array) -> Step:
        actions = checked_actions(actions, len(self._lives), self.spec)  # A bad one would hang.
        observation, reward, terminated, truncated, info = self._env.step(actions)
        ended = terminated | truncated
        observation = final_observation = self._frames(observation)
        if ended.any():
            final_observation = observation.copy()
            final_observation[ended] = self._frames(info["final_obs"])[ended]
        # Where an episode ended, the reported lives are the next game's.
        life_lost = np.where(ended, terminated & (self._lives > 0), info["lives"] < self._lives)
        self._lives = info["lives"]
        return Step(
            observation,
            reward.astype(np.float32),
            terminated,
            truncated & ~terminated,
            life_lost,
            final_observation,
        )

    def close(self) -> None:
        self._env.close()

    def _frames(self, stacks: Array) -> Array:
        return stacks.reshape(-1, *self.spec.observation_shape)
