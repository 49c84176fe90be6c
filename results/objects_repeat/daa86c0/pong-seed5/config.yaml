seed: 5
env:
  game: pong
  id: null
  kwargs: {}
  num_envs: 8
  height: null
  width: null
  color: gray
  rewards: root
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
  real_steps_per_iteration: 2000
  real_rollout_steps: null
  model_updates: 600
  model_cpu_seconds: null
  dream_rollouts: 32
  dream_batch_size: 256
  dream_horizon: 16
  dream_starts: all
  dream_opening: false
  min_share_before_rewards: 0.0
  model_update_multipliers:
    1: 2.0
    -1: 2.0
  dream_rollout_multipliers: {}
  compute: 1.0
  exploration:
    random_steps: 5000
    min_rewards: 3
    epsilon: 0.015
    max_hold: 32
experience:
  held_out_share: 0.04
  held_out_block: 64
  held_out_gap: 4
world_model:
  name: objects
  training:
    batch_size: 128
    updates_per_call: 100
    optimizer:
      name: soap
      learning_rate: 0.004
      beta_1: 0.9
      beta_2: 0.99
      epsilon: 1e-07
      weight_decay: 0.04
      max_gradient_norm: 1.0
    schedule:
      factors: linear_warmup * iteration_cos_decay
      warmup_steps: 50
      decay_steps: 10000
      decay_rate: 0.5
      stall:
        term: null
        patience: 2
        tolerance: 0.001
  slots: 16
  borrowing: true
  gauges: true
  early_endings: true
  fatal_wound: 0.25
  units: 128
  blocks: 2
  outcomes: 4
  neighbours: 2
  outcome_temperature: 1.0
  spread: 0.5
  reward_values: [-32.0, -4.0, -1.0, 0.0, 1.0, 4.0, 16.0, 128.0]
  signal_weight: 6.0
  dropout: 0.3
agent:
  name: ppo
  gamma: 0.99
  gae_lambda: 0.9
  clip: 0.2
  entropy_weight: 0.03
  final_entropy_share: 0.15
  value_weight: 1.0
  normalize_values: true
  advantage_floor: 0.01
  passes: 2
  minibatch_size: 512
  final_rate_share: 0.15
  random_shift: 0
  encoder: own
  optimizer:
    name: adam
    learning_rate: 0.002
    beta_1: 0.9
    beta_2: 0.999
    epsilon: 1e-05
    weight_decay: 0.0
    max_gradient_norm: 0.5
  network:
    convolutions:
      - filters: 32
        kernel: 5
        stride: 2
        padding: same
      - filters: 32
        kernel: 5
        stride: 2
        padding: same
    trunk_units: 128
    tower_units: [128, 128]
    layer_norm: true
    init_gain: 1.0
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
  xla: true
  onednn: false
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
