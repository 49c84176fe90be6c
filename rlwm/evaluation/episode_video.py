"""Films an episode by playing it again, at the game's own size and in colour."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rlwm.core import progress
from rlwm.core.types import Array
from rlwm.envs.config import EnvConfig
from rlwm.envs.make import make_env
from rlwm.evaluation.episodes import Moves
from rlwm.evaluation.panels import Panel, picture
from rlwm.evaluation.video import write_video

log = logging.getLogger(__name__)


def film_episode(path: Path, config: EnvConfig, moves: Moves) -> None:
    write_video(path, _pictures(config, moves), config.steps_per_second)
    log.info("Wrote %s", path)


def _pictures(config: EnvConfig, moves: Moves) -> Iterator[Array]:
    unscaled = config.model_copy(update={"height": None, "width": None, "color": "rgb"})
    score, task = 0.0, progress.task("Filming", len(moves.actions), "steps")
    with contextlib.closing(make_env(unscaled, 1)) as env, task as advance:
        yield picture([Panel(env.reset([moves.seed])[0], "score 0", "step 0")])
        for number, action in enumerate(moves.actions, start=1):
            step = env.step(np.array([action]))
            score += float(step.reward[0])
            yield picture([Panel(step.final_observation[0], f"score {score:g}", f"step {number}")])
            advance(1)
    if not np.isclose(score, moves.score):
        log.warning(
            "The game did not repeat itself from its seed, so the video shows another course."
        )
