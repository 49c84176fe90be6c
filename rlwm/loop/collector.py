"""Plays the real game for experience."""

import logging
from collections.abc import Sequence

import numpy as np

from rlwm.core import progress
from rlwm.core.protocols import Agent, Observer
from rlwm.core.seeds import generator, integer_seed
from rlwm.core.types import Array, Step
from rlwm.envs.make import make_env
from rlwm.evaluation.player import Player, Sight
from rlwm.loop.config import Experiment
from rlwm.loop.exploration import Explorer
from rlwm.loop.recording import Recording
from rlwm.loop.workers import Played, PlayRequest
from rlwm.replay.store import History

log = logging.getLogger(__name__)

_TRAINING_TEMPERATURE = 1.0


class LocalCollector:
    """Runs the envs numbered `envs`. Each plays the same whichever others run beside it."""

    def __init__(
        self, experiment: Experiment, observer: Observer, agent: Agent, envs: Sequence[int]
    ) -> None:
        self._experiment, self._envs = experiment, list(envs)
        self._batch = make_env(experiment.env, len(envs))
        self._player = Player(observer, agent, self._batch.spec, experiment.env.num_envs)
        self._learns = experiment.loop.real_rollout_steps is not None
        self._steps_taken: int | None = None

    def close(self) -> None:
        self._batch.close()

    def play(self, request: PlayRequest) -> list[Played]:
        recordings = {env: Recording(env, self._batch.spec) for env in self._envs}
        openings = self._get_ready(request, recordings)
        noise, explorers = self._randomness(request)
        watching = self._learns or not request.at_random
        actions = self._batch.spec.blank_actions(self._player.size)

        def look(sights: dict[int, Sight], t: int) -> None:
            if sights:
                features, decision = self._player.see(sights, noise[t], _TRAINING_TEMPERATURE)
            else:
                features, decision = self._player.decide(noise[t], _TRAINING_TEMPERATURE)
            actions[:] = decision.action
            if self._learns:
                rows = np.asarray(features)
                for env, recording in recordings.items():
                    recording.add_decision(rows[env], decision.log_prob[env])

        if watching:
            self._player.forget()
            if request.contexts is not None:
                self._player.recall(request.contexts)
            look(openings, 0)
        for t in range(request.steps):
            for env, explorer in explorers.items():
                if (random_action := explorer.next_action()) is not None:
                    actions[env] = random_action
                    recordings[env].overrule(explorer.log_prob)
            taken = actions[self._envs]
            step = self._batch.step(taken)
            sights = {
                env: recordings[env].add_step(taken[row], Step(*(x[row] for x in step)))
                for row, env in enumerate(self._envs)
            }
            if self._learns and step.truncated.any():
                self._look_at_final_frames(step, taken, noise[t], t, recordings)
            if watching:
                look(sights, t + 1)
        self._steps_taken = request.steps_before + request.steps
        return [recording.finish() for recording in recordings.values()]

    def _get_ready(
        self, request: PlayRequest, recordings: dict[int, Recording]
    ) -> dict[int, Sight]:
        """Bring the envs to where the request starts. Returns first frames if they began anew."""
        in_place, self._steps_taken = self._steps_taken == request.steps_before, None
        if request.histories is not None:
            if in_place or self._replay([request.histories[env] for env in self._envs]):
                return {}
            log.warning(
                "The game did not repeat itself from its seed, so its episodes start afresh. "
                "This run will differ from one that was never stopped."
            )
        frames = self._reset(request.steps_before)
        return {env: recordings[env].add_opening(frames[row]) for row, env in enumerate(self._envs)}

    def _reset(self, steps_before: int) -> Array:
        seed = self._experiment.seed
        return self._batch.reset([integer_seed(seed, "env", e, steps_before) for e in self._envs])

    def _replay(self, histories: list[History]) -> bool:
        """The emulator cannot be saved, but it repeats. Returns whether the last frames agree."""
        if len({history.seeded_at for history in histories}) > 1:
            return False
        frames = self._reset(histories[0].seeded_at)
        actions = np.stack([history.actions for history in histories], 1)
        with progress.task("Replaying the real game", actions.size, "steps") as advance:
            for row in actions:
                frames = self._batch.step(row).observation
                advance(len(row))
        return np.array_equal(frames, [history.frame for history in histories])

    def _randomness(self, request: PlayRequest) -> tuple[Array, dict[int, Explorer]]:
        """The policy's noise, [steps + 1, num_envs, A], and each env's explorer."""
        spec, config = self._batch.spec, self._experiment.loop.exploration
        noise = np.full((request.steps + 1, self._player.size, spec.action_count), 0.5, np.float32)
        explorers = {}
        for env in self._envs:
            rng = generator(self._experiment.seed, "collect", request.steps_before, env)
            noise[:, env] = rng.random((request.steps + 1, spec.action_count), np.float32)
            explorers[env] = Explorer(config, spec, rng, always=request.at_random)
        return noise, explorers

    def _look_at_final_frames(
        self, step: Step, actions: Array, noise: Array, t: int, recordings: dict[int, Recording]
    ) -> None:
        sights = {
            self._envs[row]: Sight(step.final_observation[row], actions[row])
            for row in np.flatnonzero(step.truncated)
        }
        features, _ = self._player.see(sights, noise, _TRAINING_TEMPERATURE, keep=False)
        for env in sights:
            recordings[env].final_features[t] = np.asarray(features)[env]
