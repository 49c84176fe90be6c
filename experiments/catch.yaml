# The pixel model on a toy game. The agent learns only in the model's dream.
env:
  id: rlwm/Catch-v0
  num_envs: 8

loop:
  real_steps: 12_000
  real_steps_per_iteration: 4000
  real_rollout_steps: null
  model_updates: 700
  model_update_multipliers: {1: 1.5}
  dream_rollout_multipliers: {1: 0.5}
  dream_rollouts: 80
  dream_batch_size: 128
  dream_horizon: 9
  # Held actions reach the walls. A model that has not seen them pays the agent for going there.
  exploration: {random_steps: 4000, max_hold: 9, epsilon: 0.05}

experience:
  held_out_block: 18

world_model:
  name: pixel
  context: 1  # The ball falls straight down, so one frame tells everything.
  targets: 1
  backbone: {channels: 16, down_blocks: 2, doubling_blocks: 1}
  pixels: {levels: 3, loss_cutoff: 0.001}  # Background, paddle and ball.
  heads: {units: 64}
  training:
    batch_size: 32
    updates_per_call: 50
    optimizer: {learning_rate: 3e-3}
    schedule: {factors: linear_warmup * iteration_cos_decay, warmup_steps: 50}

agent:
  name: ppo
  gamma: 0.95
  gae_lambda: 0.9
  entropy_weight: 0.2  # A policy that decides early gives up on the far columns.
  final_entropy_share: 0.05
  advantage_floor: 0.1
  passes: 3
  minibatch_size: 288
  optimizer: {learning_rate: 3e-3}
  network:
    convolutions: []
    trunk_units: 128

evaluation:
  episodes: 200
