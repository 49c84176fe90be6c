"""Puts a run's model to the test: briefly at each iteration, and in full for `rlwm inspect`."""

import contextlib
import logging
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from rlwm.core import progress
from rlwm.core.errors import InputError
from rlwm.core.files import write_json
from rlwm.core.seeds import integer_seed
from rlwm.core.types import Metrics
from rlwm.evaluation.diagnostics.clips import Clips, experience_digest
from rlwm.evaluation.diagnostics.diagnosis import diagnose
from rlwm.evaluation.diagnostics.film import comparison_film
from rlwm.evaluation.diagnostics.findings import findings
from rlwm.evaluation.diagnostics.probe import Probe
from rlwm.evaluation.diagnostics.returns import PolicyReturns, policy_returns
from rlwm.evaluation.diagnostics.speed import dream_speed
from rlwm.evaluation.video import write_video
from rlwm.loop.build import Networks, build_replay
from rlwm.loop.collector import LocalCollector
from rlwm.loop.config import Experiment
from rlwm.loop.position import Position
from rlwm.loop.workers import PlayRequest
from rlwm.replay.replay import Replay
from rlwm.replay.store import Part

log = logging.getLogger(__name__)

HORIZON = 50
# Models whose contexts are no longer than this are judged on the same clips.
_COMMON_CONTEXT = 4
_FILM_FPS = 10


class Inspector:
    """Judges the model as it is at each call, on the held-out part of `experience`."""

    def __init__(self, experiment: Experiment, networks: Networks, experience: Replay) -> None:
        self._experiment, self._networks, self._experience = experiment, networks, experience
        self._probe, self._spec = Probe(networks.model), networks.spec

    def metrics(self) -> Metrics:
        """The cheap figures, over as many steps as the agent dreams."""
        count = self._experiment.evaluation.model_clips
        if not count or not (clips := self._held_out(self._experiment.loop.dream_horizon)):
            return {}
        return diagnose(self._probe, clips, self._spec, count, thorough=False).metrics()

    def inspect(self, horizon: int, count: int, position: Position) -> dict[str, Any]:
        clips = self._held_out(horizon, _COMMON_CONTEXT) or self._held_out(horizon)
        if not clips:
            raise InputError(
                "This run holds out no experience to judge its model on. Train with an "
                "experience.held_out_share above 0, a longer experience.held_out_block than the "
                "model's context, or more real steps."
            )
        diagnosis = diagnose(self._probe, clips, self._spec, count, thorough=True)
        diagnosis = replace(diagnosis, policy_returns=self._policy_returns(count * horizon))
        model = self._networks.model
        anchors = np.resize(clips.anchors, self._experiment.loop.dream_batch_size)
        speed = dream_speed(model, self._spec, self._experience.windows(anchors, 0))
        return {
            "game": self._experiment.env.label,
            "iteration": position.iteration,
            "findings": [finding._asdict() for finding in findings(diagnosis)],
            **diagnosis.to_dict(),
            "parameters": sum(math.prod(weights.shape) for weights in model.trainable_variables),
            "model_updates": position.model_updates,
            "model_cpu_seconds": position.model_cpu_seconds,
            "dream_speed": asdict(speed),
            "experience_digest": experience_digest(self._experience.store),
            "clips_digest": clips.longest(count).digest(),
        }

    def write_inspection(self, path: Path, count: int, position: Position) -> None:
        if self._held_out(HORIZON):
            path.parent.mkdir(exist_ok=True)
            write_json(path, self.inspect(HORIZON, count, position))
        else:
            log.warning("No experience is held out, so the model is not inspected.")

    def film(self, path: Path, horizon: int = HORIZON) -> None:
        if clips := self._held_out(horizon):
            write_video(path, comparison_film(self._probe, clips), _FILM_FPS)
            log.info("The real game beside its dream: %s", path)
        else:
            log.warning("No experience is held out, so there is no dream video.")

    def _held_out(self, horizon: int, context: int = 1) -> Clips:
        return Clips.cut(self._experience, Part.HELD_OUT, horizon, context)

    def _policy_returns(self, steps: int) -> PolicyReturns | None:
        """Stored experience came from earlier policies, so this one plays afresh."""
        horizon = self._experiment.loop.dream_horizon
        steps_per_env = horizon * math.ceil(steps / horizon / self._experiment.env.num_envs)
        played = Clips.cut(self._play(steps_per_env), Part.TRAINING, horizon)
        model, agent = self._networks.model, self._networks.agent
        return policy_returns(model, agent, played, self._spec.action_count)

    def _play(self, steps_per_env: int) -> Replay:
        original, networks = self._experiment, self._networks
        exploration = original.loop.exploration.model_copy(update={"epsilon": 0})
        only_the_policy = {"exploration": exploration, "real_rollout_steps": None}
        experiment = original.model_copy(
            update={
                "seed": integer_seed(original.seed, "inspect"),
                "loop": original.loop.model_copy(update=only_the_policy),
                "experience": original.experience.model_copy(update={"held_out_share": 0}),
            }
        )
        envs = range(experiment.env.num_envs)
        collector = LocalCollector(experiment, networks.model, networks.agent, envs)
        task = progress.task("Playing the real game", steps_per_env * len(envs), "steps")
        with contextlib.closing(collector), task as advance:
            plays = collector.play(PlayRequest(steps_per_env, 0, False, None, None))
            advance(steps_per_env * len(envs))
        experience = build_replay(experiment, networks.model)
        experience.store.add(piece for play in plays for piece in play.pieces)
        return experience
