# A sweep: every model of frames on the same Pong experience, for five CPU minutes each.
# `rlwm report DIR --models` prints the table of docs/models.md.
extends: simple_cpu

# What decides the experience is stated here, so that results outlast changes to simple_cpu.
env: {game: pong, num_envs: 8, height: 105, width: 80, color: gray}

loop:
  # Random play does not depend on the model, so one seed gives every run the same experience.
  real_steps: 50_000
  real_steps_per_iteration: 50_000
  exploration: {random_steps: 50_000, max_hold: 32}
  model_cpu_seconds: 300
  model_update_multipliers: {}
  compute: 1
  dream_rollouts: 0
  # Dreams are still timed, and their returns checked, at these sizes.
  dream_batch_size: 128
  dream_horizon: 16

experience: {held_out_share: 0.15, held_out_block: 64, held_out_gap: 4}

agent:
  encoder: own

evaluation:
  episodes: 1  # No agent is trained.
  model_clips: 0
  final_model_clips: 64

runtime:
  device: cpu
  threads: 1

variants:
  pixel: {world_model.latent.kind: none}
  pixel+tanh_bits: {world_model.latent.kind: tanh_bits}
  pixel+dense: {world_model.latent.kind: dense}
  pixel+vae: {world_model.latent.kind: vae}
  pixel+semantic_hashing: {world_model.latent.kind: semantic_hashing}
  pixel+gumbel_softmax: {world_model.latent.kind: gumbel_softmax}
  pixel+vq: {world_model.latent.kind: vq}
  pixel+decomposed_vq: {world_model.latent.kind: decomposed_vq}
  pixel+gumbel_vq: {world_model.latent.kind: gumbel_vq}
  transformer: {world_model.name: transformer, runtime.xla: true}
  flow: {world_model.name: flow, runtime.xla: false}
  sv2p: {world_model.name: sv2p, runtime.xla: false}
  diffusion: {world_model.name: diffusion, runtime.xla: false}
  rssm: {world_model.name: rssm, runtime.xla: false, runtime.onednn: true}
  objects: {world_model.name: objects, runtime.xla: true}
