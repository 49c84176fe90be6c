# Atari 100k on one CPU core: Q(lambda) on colour blobs, looking ahead in a model of their motion.
# The same settings serve every game.
extends: atari100k_model_free

loop:
  learn_every: 1024
  model_updates: 160
  dream_rollouts: 0
  dream_horizon: 8

experience:
  held_out_share: 0.02

world_model:
  name: blobs

agent:
  lookahead_steps: 4

evaluation:
  model_clips: 0
