# Pendulum, whose actions are continuous. A Gaussian policy learns in the vector model's dream.
extends: cartpole

env:
  id: Pendulum-v1
  rewards: raw

loop:
  real_steps: 10_000
  dream_rollouts: 80
  dream_batch_size: 128
  dream_horizon: 24
  exploration: {random_steps: 2000, max_hold: 16}

agent:
  gamma: 0.95
  gae_lambda: 0.9
  entropy_weight: 0.1
  final_entropy_share: 0.1
  optimizer: {learning_rate: 1e-3}
