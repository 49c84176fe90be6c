# Model-free Atari 100k: PPO with the usual Atari settings and the network of the DQN paper.
# agent.random_shift=4 adds the augmentation of DrQ (Kostrikov et al. 2021).
env:
  game: pong
  num_envs: 8
  height: 84
  width: 84
  color: gray
  life_loss_ends_episode: true

loop:
  real_steps: 100_000
  real_steps_per_iteration: 10_240
  real_rollout_steps: 128

world_model:
  name: none

agent:
  name: ppo
  clip: 0.1
  value_weight: 0.5
  passes: 4
  minibatch_size: 256
  final_rate_share: 0
  optimizer: {learning_rate: 2.5e-4, epsilon: 1e-5}
  network:
    convolutions:
      - {filters: 32, kernel: 8, stride: 4, padding: valid}
      - {filters: 64, kernel: 4, stride: 2, padding: valid}
      - {filters: 64, kernel: 3, stride: 1, padding: valid}
    trunk_units: 512
    init_gain: 1.41

checkpoint:
  keep_iterations: 4

runtime:
  onednn: true
