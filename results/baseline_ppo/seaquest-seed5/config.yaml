seed: 5
env:
  game: seaquest
  id: null
  kwargs: {}
  num_envs: 8
  height: 84
  width: 84
  color: gray
  rewards: clipped
  life_loss_ends_episode: true
  max_episode_frames: 108000
  frame_skip: 4
  max_pool: true
  sticky_actions: 0.0
  max_noops: 30
  full_action_space: false
  fire_on_reset: false
loop:
  real_steps: 100000
  real_steps_per_iteration: 10240
  real_rollout_steps: 128
  model_updates: 1000
  model_cpu_seconds: null
  dream_rollouts: 100
  dream_batch_size: 16
  dream_horizon: 50
  dream_starts: all
  dream_opening: false
  min_share_before_rewards: 0.0
  model_update_multipliers: {}
  dream_rollout_multipliers: {}
  compute: 1.0
  exploration:
    random_steps: 0
    min_rewards: 0
    epsilon: 0.0
    max_hold: 1
experience:
  held_out_share: 0.08
  held_out_block: 64
  held_out_gap: 4
world_model:
  name: none
  training:
    batch_size: 16
    updates_per_call: 10
    optimizer:
      name: adam
      learning_rate: 0.001
      beta_1: 0.9
      beta_2: 0.999
      epsilon: 1e-07
      weight_decay: 0.0
      max_gradient_norm: 1.0
    schedule:
      factors: constant
      warmup_steps: 0
      decay_steps: 10000
      decay_rate: 0.5
      stall:
        term: null
        patience: 2
        tolerance: 0.001
  context: 4
agent:
  name: ppo
  gamma: 0.99
  gae_lambda: 0.95
  clip: 0.1
  entropy_weight: 0.01
  final_entropy_share: 1.0
  value_weight: 0.5
  normalize_values: false
  advantage_floor: 1e-08
  passes: 4
  minibatch_size: 256
  final_rate_share: 0.0
  random_shift: 0
  encoder: own
  optimizer:
    name: adam
    learning_rate: 0.00025
    beta_1: 0.9
    beta_2: 0.999
    epsilon: 1e-05
    weight_decay: 0.0
    max_gradient_norm: 0.5
  network:
    convolutions:
      - filters: 32
        kernel: 8
        stride: 4
        padding: valid
      - filters: 64
        kernel: 4
        stride: 2
        padding: valid
      - filters: 64
        kernel: 3
        stride: 1
        padding: valid
    trunk_units: 512
    tower_units: [128, 128]
    layer_norm: false
    init_gain: 1.41
evaluation:
  episodes: 30
  temperature: 0.5
  seed: 0
  num_envs: 16
  every: 0
  interim_episodes: 8
  interim_max_frames: 4000
  model_clips: 16
  final_model_clips: 0
  dream_video: false
offline:
  experience: null
  model: null
  iterations: 1
checkpoint:
  every_seconds: 300.0
  keep_latest: 2
  keep_iterations: 4
runtime:
  device: auto
  threads: 1
  precision: float32
  xla: false
  onednn: true
  deterministic: false
cluster:
  collectors: 0
  evaluators: 0
  dreamers: 0
  model_replicas: 1
  actor_cpus: 0.5
  dreamer_gpus: null
  learner_gpus: null
  retries: 3
  wait_seconds: 0.0
