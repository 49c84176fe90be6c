# Atari 100k on one CPU core with no world model: Q(lambda) on colour blobs, from the real replay.
env:
  game: pong
  num_envs: 8
  color: gray
  rewards: root
  life_loss_ends_episode: true

loop:
  real_steps: 100_000
  real_steps_per_iteration: 4096
  real_rollout_steps: 32
  exploration: {random_steps: 4096, min_rewards: 3, epsilon: 0.004, max_hold: 32}

experience:
  held_out_share: 0

perception:
  name: blobs

world_model:
  name: none

agent:
  name: q_lambda
  first_lambda: 0.9
  final_lambda: 0.75

evaluation:
  temperature: 0.5

checkpoint:
  keep_iterations: 1

runtime:
  device: cpu
  threads: 1
  xla: true
