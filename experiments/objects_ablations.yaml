# A sweep: what each ingredient of atari100k_objects is worth, on two games at half the real steps.
extends: atari100k_objects

seed: 100

loop:
  real_steps: 50_000

evaluation:
  episodes: 16
  model_clips: 0

grid:
  env.game: [breakout, ms_pacman]

variants:
  everything: {}
  two_outcomes: {world_model.outcomes: 2}
  no_neighbours: {world_model.neighbours: 0}
  no_spread: {world_model.spread: 0}
  adam: {world_model.training.optimizer: {name: adam, learning_rate: 2e-3}}
  no_layer_norm: {agent.network.layer_norm: false}
  clipped_rewards: {env.rewards: clipped}
