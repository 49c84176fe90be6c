# Every learner on real Pong, in seconds. It checks an installation and learns nothing useful.
env:
  game: pong
  num_envs: 4
  height: 28
  width: 20
  color: gray
  max_episode_frames: 800

loop:
  real_steps: 1024
  real_steps_per_iteration: 512
  real_rollout_steps: 64
  model_updates: 10
  dream_rollouts: 2
  dream_batch_size: 8
  dream_horizon: 8

experience:
  held_out_share: 0.2
  held_out_block: 24

world_model:
  name: pixel
  targets: 1
  backbone: {channels: 8, down_blocks: 2, doubling_blocks: 1}
  pixels: {levels: 16}
  heads: {units: 16}
  training:
    batch_size: 4
    updates_per_call: 5
    optimizer: {learning_rate: 1e-2}
    schedule: {factors: constant}

agent:
  name: ppo
  passes: 1
  minibatch_size: 64
  network:
    convolutions: [{filters: 8, kernel: 4, stride: 4}]
    trunk_units: 32

evaluation:
  episodes: 2
  num_envs: 2
