# Atari 100k on one CPU core, with the object model. The same settings serve every game.
# loop.compute=4 spends four times the compute on the same real steps.
env:
  game: pong
  num_envs: 8
  color: gray
  rewards: root
  life_loss_ends_episode: true

loop:
  real_steps: 100_000
  real_steps_per_iteration: 2000
  model_updates: 600
  model_update_multipliers: {1: 2, -1: 2}
  dream_rollouts: 32
  dream_batch_size: 256
  dream_horizon: 16
  exploration: {random_steps: 5000, min_rewards: 3, epsilon: 0.015, max_hold: 32}

experience:
  held_out_share: 0.04

world_model:
  name: objects

agent:
  name: ppo
  gamma: 0.99
  gae_lambda: 0.9
  normalize_values: true
  advantage_floor: 0.01
  entropy_weight: 0.03
  final_entropy_share: 0.15
  passes: 2
  minibatch_size: 512
  final_rate_share: 0.15
  optimizer: {learning_rate: 2e-3, epsilon: 1e-5}
  network: {init_gain: 1, layer_norm: true}

checkpoint:
  keep_iterations: 4

runtime:
  device: cpu
  threads: 1
  xla: true
