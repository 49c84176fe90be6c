# A sweep: the Atari 100k benchmark, 26 games x 5 seeds. Run it with `rlwm sweep`.
extends: atari100k_cpu

grid:
  # Seeds vary slowest, so every game has one result before any has two.
  seed: [0, 1, 2, 3, 4]
  env.game:
    - alien
    - amidar
    - assault
    - asterix
    - bank_heist
    - battle_zone
    - boxing
    - breakout
    - chopper_command
    - crazy_climber
    - demon_attack
    - freeway
    - frostbite
    - gopher
    - hero
    - jamesbond
    - kangaroo
    - krull
    - kung_fu_master
    - ms_pacman
    - pong
    - private_eye
    - qbert
    - road_runner
    - seaquest
    - up_n_down
