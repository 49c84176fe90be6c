# Atari 100k on one CPU core, with DQN in the dream of the object model.
extends: atari100k_objects

env:
  rewards: clipped  # DQN does not rescale its values.

loop:
  real_steps_per_iteration: 5000
  model_updates: 1200
  model_update_multipliers: {1: 1, -1: 2}
  dream_rollouts: 30

agent:
  name: dqn
  gamma: 0.97
  n_steps: 3
  double: true
  dueling: true
  batch_size: 256
  replay_capacity: 50_000
  dream_steps_per_update: 96
  target_period: 50
  final_epsilon: 0.1
  epsilon_decay_steps: 200_000
  optimizer: {learning_rate: 5e-4, epsilon: 1e-5}
  network: {init_gain: 1}

evaluation:
  temperature: 0.1
