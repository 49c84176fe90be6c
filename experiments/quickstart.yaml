# Boxing, to above the human reference score, in a few minutes on a laptop.
extends: atari100k_cpu

env:
  game: boxing

loop:
  real_steps: 40_960

evaluation:
  episodes: 8
  dream_video: true
