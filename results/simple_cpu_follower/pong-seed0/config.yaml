seed: 0
env:
  game: pong
  id: null
  kwargs: {}
  num_envs: 8
  height: 105
  width: 80
  color: gray
  rewards: clipped
  life_loss_ends_episode: false
  max_episode_frames: 108000
  frame_skip: 4
  max_pool: true
  sticky_actions: 0.0
  max_noops: 30
  full_action_space: false
  fire_on_reset: false
loop:
  real_steps: 100000
  real_steps_per_iteration: 10000
  real_rollout_steps: null
  model_updates: 1200
  model_cpu_seconds: null
  dream_rollouts: 150
  dream_batch_size: 64
  dream_horizon: 16
  dream_starts: all
  dream_opening: false
  min_share_before_rewards: 0.25
  model_update_multipliers:
    1: 3.0
    -1: 2.0
  dream_rollout_multipliers: {}
  compute: 1.0
  exploration:
    random_steps: 10000
    min_rewards: 3
    epsilon: 0.015
    max_hold: 32
experience:
  held_out_share: 0.08
  held_out_block: 64
  held_out_gap: 4
world_model:
  name: pixel
  training:
    batch_size: 16
    updates_per_call: 20
    optimizer:
      name: soap
      learning_rate: 0.003
      beta_1: 0.9
      beta_2: 0.99
      epsilon: 1e-07
      weight_decay: 0.0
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
  context: 3
  targets: 2
  input_frames: null
  input_actions: 3
  memory_channels: 0
  contrast_features: 3
  intrinsic_reward: 0.0
  backbone:
    patch: 4
    channels: 8
    down_blocks: 2
    doubling_blocks: 2
    middle_layers: 1
    activation: relu
    dropout: 0.0
    middle_dropout: 0.0
  pixels:
    levels: 15
    palette: true
    background: true
    change_gate: true
    change_weight: 2.0
    weight: 500.0
    loss_cutoff: 0.0
    noise: 0.0
  painter:
    layers: 3
    units: 256
    reach: 3
    normalize: true
    skip_below: 0.004
  follower:
    units: 128
    sight: 7
    jump: 7
    weight: 0.25
  heads:
    units: 64
    pooling: max
    reward_weight: 8.0
    rewarded_step_weight: 4.0
    reward_loss_cutoff: 0.0
    dreamed_reward: expected
    episode_end_weight: 1.0
  latent:
    kind: none
    size: 8
    posterior_channels: [16, 32]
    use_share: 0.8
    use_ramp_steps: 2000
    saturation_weight: 0.1
    tanh_bits:
      noise: 0.2
      flip_chance: 0.1
      prior_share: 0.5
      ramp_steps: 4000
    semantic_hashing:
      noise: 0.5
      hard_share: 0.5
      ramp_steps: 1000
    vae:
      kl_weight: 0.001
      free_nats: 1.0
      fitted_prior: true
    gumbel:
      first_temperature: 1.2
      final_temperature: 0.5
      ramp_steps: 4000
      hard: true
      kl_weight: 0.001
    vq:
      width: 16
      commitment_weight: 0.25
      decay: 0.99
      restart_unused: true
      soft_em_draws: 0
      sharpness: 4.0
    decomposed:
      blocks: 2
      stages: 1
      split: slice
    prior:
      units: 64
      symbol_bits: 8
      components: 8
      dropout: 0.1
  scheduled_sampling:
    mode: linear
    steps: 15600
agent:
  name: ppo
  gamma: 0.98
  gae_lambda: 0.9
  clip: 0.2
  entropy_weight: 0.03
  final_entropy_share: 0.15
  value_weight: 2.0
  normalize_values: true
  advantage_floor: 0.01
  passes: 3
  minibatch_size: 128
  final_rate_share: 0.2
  random_shift: 0
  encoder: own
  optimizer:
    name: adam
    learning_rate: 0.001
    beta_1: 0.9
    beta_2: 0.999
    epsilon: 1e-05
    weight_decay: 0.0
    max_gradient_norm: 0.5
  network:
    convolutions:
      - filters: 16
        kernel: 5
        stride: 2
        padding: same
      - filters: 32
        kernel: 3
        stride: 2
        padding: same
      - filters: 48
        kernel: 3
        stride: 2
        padding: same
    trunk_units: 128
    tower_units: [128, 128]
    layer_norm: true
    init_gain: 1.5
evaluation:
  episodes: 16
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
