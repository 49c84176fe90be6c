# The transformer model on a toy game. The agent learns only in the model's dream.
extends: catch

loop:
  model_updates: 500

world_model:
  name: transformer
  units: 32
  codes: {patch: 2, count: 24, updates: 50}
  training: {batch_size: 12, updates_per_call: 50}
