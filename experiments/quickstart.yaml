# Boxing, to above the human reference score, in a few minutes on a laptop.
extends: atari100k_objects

env:
  game: boxing
  num_envs: 16

loop:
  real_steps: 48_000
  real_steps_per_iteration: 8000
  model_update_multipliers: {1: 1, -1: 2}
  dream_rollouts: 30

evaluation:
  episodes: 8
  model_clips: 0
  dream_video: true

runtime:
  threads: 0
