# A sweep: the Atari 100k benchmark, 26 games x 5 seeds. Run it with `rlwm sweep`.
extends: atari100k_cpu

grid:
  # Seeds vary slowest, so every game has one result before any has two.
  seed: [0, 1, 2, 3, 4]
  env.game: atari100k
