# Model-free Atari 100k: data-efficient Rainbow (van Hasselt et al. 2019).
# agent.random_shift=4 adds the augmentation of DrQ (Kostrikov et al. 2021).
env:
  game: pong
  num_envs: 4
  height: 84
  width: 84
  color: gray
  life_loss_ends_episode: true

loop:
  real_steps: 100_000
  real_steps_per_iteration: 10_000
  real_rollout_steps: 4

world_model:
  name: none

agent:
  name: rainbow
  n_steps: 10  # The paper has 20. Dopamine's version of it has 10.
  batch_size: 32
  warmup_steps: 1600
  real_steps_per_update: 1
  target_period: 2000
  epsilon_decay_steps: 2000
  optimizer: {learning_rate: 1e-4, epsilon: 1.5e-4}
  network:
    convolutions:
      - {filters: 32, kernel: 5, stride: 5, padding: valid}
      - {filters: 64, kernel: 5, stride: 5, padding: valid}
    trunk_units: 256

evaluation:
  temperature: 0.1  # A random action once in 1,000.

checkpoint:
  keep_iterations: 4

runtime:
  onednn: true
