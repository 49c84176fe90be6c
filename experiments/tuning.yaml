# A sweep: the 16 games on which settings are chosen. Add variants, and compare their tuning scores.
extends: atari100k_model_free

grid:
  seed: [0]
  env.game:
    # Six of different kinds come first, so that --stop-behind can judge by them.
    - breakout
    - ms_pacman
    - zaxxon
    - enduro
    - wizard_of_wor
    - phoenix
    - boxing
    - freeway
    - krull
    - kung_fu_master
    - pong
    - seaquest
    - riverraid
    - time_pilot
    - robotank
    - tutankham
