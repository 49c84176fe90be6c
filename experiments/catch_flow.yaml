# The flow model on a toy game. The agent learns only in the model's dream.
extends: catch

world_model:
  name: flow
  context: 1
  levels: 3
  glow: {patch: 2, scales: 1}
  training: {batch_size: 32, updates_per_call: 50}
