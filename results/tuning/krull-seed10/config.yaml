seed: 10
env:
  game: krull
  id: null
  kwargs: {}
  wrappers: []
  observation_key: null
  observation_layout: auto
  max_pixel: null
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
  mode: null
  difficulty: null
  as_format_1: false
loop:
  real_steps: 100000
  real_steps_per_iteration: 4096
  learn_every: null
  real_rollout_steps: 32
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
    random_steps: 4096
    min_rewards: 3
    epsilon: 0.004
    max_hold: 32
experience:
  held_out_share: 0.0
  held_out_block: 64
  held_out_gap: 4
perception:
  name: blobs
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
  name: q_lambda
  gamma: 0.99
  first_gamma: 0.97
  first_lambda: 0.9
  final_lambda: 0.75
  first_epsilon: 0.1
  final_epsilon: 0.005
  lookahead_steps: 0
  lookahead_weight: 0.5
  warmup_steps: 2600
  replay_ratio: 32.0
  sequence_length: 48
  passes: 2
  batch_size: 256
  dropout: 0.1
  average_rate: 0.35
  final_average_rate: 0.03
  embedding_units: 64
  hidden_units: 256
  embedding_rate: 0.02
  embedding_decay: 0.005
  final_rate_share: 0.3
  optimizer:
    name: adam
    learning_rate: 0.0015
    beta_1: 0.9
    beta_2: 0.999
    epsilon: 1e-06
    weight_decay: 0.1
    max_gradient_norm: null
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
  keep_iterations: 1
runtime:
  device: cpu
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
