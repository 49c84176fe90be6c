"""The learners that take turns with the actor. Each works out from the position what it owes."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

import numpy as np

from rlwm.agents.returns import survival
from rlwm.core import progress
from rlwm.core.errors import RunError
from rlwm.core.protocols import Agent, BoundsRewards, WorldModel
from rlwm.core.runtime import CompiledFunction
from rlwm.core.seeds import generator, tensor_seed
from rlwm.core.types import Array, EnvSpec, Metrics, Tensor, Trajectory, Windows
from rlwm.envs.simulated import imagine_rollout
from rlwm.loop.actor import Actor
from rlwm.loop.collector import real_trajectory
from rlwm.loop.schedule import FitBudget, check_watched_term, fit_budget
from rlwm.loop.session import Session
from rlwm.loop.workers import Dreamer, DreamRequest
from rlwm.replay.replay import TrainingExperience, topped_up
from rlwm.replay.store import Part
from rlwm.world_model.trainer import Trainer

_HELD_OUT_BATCHES = 4
_MODEL_RATE = "world_model.training.optimizer.learning_rate"


class Learner(Protocol):
    @property
    def is_due(self) -> bool:
        """Whether the real steps so far call for work that it has not done."""

    def learn(self) -> None:
        """Do that work. A long turn saves checkpoints, from which it can go on."""


def learners_of(session: Session, actor: Actor, dreamer: Dreamer) -> list[Learner]:
    """In the order of their turns. The actor's rollout is in no checkpoint, so it goes first."""
    learners: list[Learner] = []
    if session.experiment.loop.real_rollout_steps is not None:
        learners.append(RealLearner(session, actor))
    if session.trainer is not None:
        learners += [ModelLearner(session, session.trainer), DreamLearner(session, dreamer)]
    return learners


class RealLearner:
    """Trains the agent on the real game: on the newest rollout or, if it has one, its replay."""

    def __init__(self, session: Session, actor: Actor) -> None:
        self._session, self._actor = session, actor

    @property
    def is_due(self) -> bool:
        return bool(self._actor.rollout)

    def learn(self) -> None:
        session, position = self._session, self._session.position
        plays, self._actor.rollout = self._actor.rollout, []
        if session.experiment.perception.name == "blobs":  # A stack of frames has nothing to fit.
            session.networks.model.prepare(TrainingExperience(session.replay))
        trajectory = real_trajectory(plays, session.replay.signals)
        steps_before = position.played // len(plays) - len(trajectory.reward)
        _teach(session, trajectory, "real", steps_before)


class ModelLearner:
    """Fits the world model to the replay."""

    def __init__(self, session: Session, trainer: Trainer) -> None:
        self._session, self._trainer = session, trainer

    @property
    def is_due(self) -> bool:
        budget = fit_budget(self._session.plan, self._session.position)
        return budget.spent < budget.owed

    def learn(self) -> None:
        session, position = self._session, self._session.position
        encoder = session.networks.encoder
        if encoder and position.phase != "fit":  # Unless the turn is being resumed.
            encoder.pass_to_model()
        position.phase = "fit"
        budget = fit_budget(session.plan, position)
        self._update(budget)
        if encoder:
            encoder.pass_to_agent()

    def _update(self, budget: FitBudget) -> None:
        session, trainer, position = self._session, self._trainer, self._session.position
        counted_until = time.process_time()
        if not position.fitted:
            trainer.model.prepare(TrainingExperience(session.replay))
            session.forget_dreams()  # Their encoding may be out of date.
        if isinstance(trainer.model, BoundsRewards):
            rewards = session.replay.signals.reward(session.replay.store.rows)
            trainer.model.cover_rewards(float(rewards.min()), float(rewards.max()))
        starts, size = _training_starts(session), math.ceil(budget.size)
        with _shown(session, "fitting", size, budget.unit, int(budget.spent)) as advance:
            while clocks := budget.next_clocks(trainer.config.updates_per_call):
                count, shown = len(clocks), int(budget.spent)
                place = (session.experiment.seed, position.iteration, "fit", position.fitted)
                windows = _sample(session, starts, count * trainer.config.batch_size, place)
                losses = trainer.fit(windows, clocks, tensor_seed(*place, "noise"))
                check_watched_term(trainer.config.schedule, losses)
                position.tally("model", _finite(losses, _MODEL_RATE), count)
                seconds = time.process_time() - counted_until
                position.count_updates(count, seconds)
                counted_until += seconds
                advance(int(budget.spent) - shown)
                if self.is_due:  # A resumed run would skip what ends the turn.
                    session.save_if_due()


class DreamLearner:
    """Trains the agent inside the model."""

    def __init__(self, session: Session, dreamer: Dreamer) -> None:
        self._session, self._dreamer = session, dreamer

    @property
    def is_due(self) -> bool:
        return self._session.position.dreamed < self._owed

    def learn(self) -> None:
        session, position = self._session, self._session.position
        loop, owed = session.experiment.loop, self._owed
        position.phase, size = "dream", loop.dream_batch_size * loop.dream_horizon
        with _shown(session, "dreaming", owed * size, "steps", position.dreamed * size) as advance:
            for trajectory in self._dreamer.dream(self._requests(range(position.dreamed, owed))):
                alive = np.asarray(survival(trajectory.continuation))
                reward = {"reward_per_step": float(np.average(trajectory.reward, weights=alive))}
                position.tally("dream", _finite(reward, _MODEL_RATE))
                _teach(session, trajectory, "dream", position.dreamed)
                position.dreamed += 1
                position.dream_steps += size
                session.save_if_due()
                advance(size)

    @property
    def _owed(self) -> int:
        plan, position = self._session.plan, self._session.position
        return int(plan.owed(plan.dream_rollouts(position.iteration), position.played))

    def _requests(self, numbers: range) -> Iterator[DreamRequest]:
        session, position = self._session, self._session.position
        loop, store = session.experiment.loop, session.replay.store
        starts = _training_starts(session)
        openings = starts[store.rows["is_first"][starts]] if loop.dream_opening else starts[:0]
        if loop.dream_starts == "latest":
            latest = starts[starts >= position.collection_start]
            starts = latest if len(latest) else starts
        for number in numbers:
            place = (session.experiment.seed, position.iteration, "dream", number)
            rng = generator(*place)
            chosen = rng.choice(starts, loop.dream_batch_size)
            if len(openings):
                chosen[0] = rng.choice(openings)
            yield DreamRequest(session.replay.windows(chosen, 0), tensor_seed(*place, "noise"))


def held_out_losses(session: Session, trainer: Trainer) -> Iterator[Metrics]:
    """The model's losses on a few batches that it never trains on."""
    position, held_out = session.position, session.replay.window_starts(Part.HELD_OUT)
    for batch in range(_HELD_OUT_BATCHES if len(held_out) else 0):
        place = (session.experiment.seed, position.iteration, "held out", batch)
        windows = _sample(session, held_out, trainer.config.batch_size, place)
        losses = trainer.measure(windows, position.model_updates, tensor_seed(*place, "noise"))
        yield _finite(losses, _MODEL_RATE)


def _training_starts(session: Session) -> Array:
    starts = session.replay.window_starts(Part.TRAINING)
    if not len(starts):
        raise RunError(
            "Every stored step is held out, so there is none to learn from. "
            "Raise loop.real_steps_per_iteration, or lower experience.held_out_share."
        )
    loop = session.experiment.loop
    eventful = session.replay.before_rewards(starts, loop.dream_horizon)
    return topped_up(starts, eventful, loop.min_share_before_rewards)


def _sample(session: Session, starts: Array, count: int, place: tuple[int | str, ...]) -> Windows:
    chosen = generator(*place).choice(starts, count)
    return session.replay.windows(chosen, session.networks.model.targets)


def _teach(session: Session, trajectory: Trajectory, kind: str, number: int) -> None:
    """Give the agent a `real` or a `dream` trajectory. `number` tells it from the others."""
    position = session.position
    seed = tensor_seed(session.experiment.seed, position.iteration, "learn", kind, number)
    metrics = session.networks.agent.learn(trajectory, _share_done(session), seed)
    position.tally(kind, _finite(metrics, "agent.optimizer.learning_rate"))


def _share_done(session: Session) -> float:
    """Of the run. Within an iteration it goes by the dreams, or with none by the real steps."""
    plan, position = session.plan, session.position
    rollouts = plan.dream_rollouts(position.iteration)
    share = position.dreamed / rollouts if rollouts else position.played / plan.steps
    return (position.iteration - 1 + share) / plan.iterations


def _finite(metrics: Metrics, rate_key: str) -> Metrics:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise RunError(
                f"Training diverged: {name} is {value}, which is not finite. The last checkpoint "
                f"is intact. Start a new run with a lower {rate_key}."
            )
    return metrics


def _shown(
    session: Session, activity: str, total: int, unit: str, done: int
) -> contextlib.AbstractContextManager[Callable[[int], None]]:
    """Frequent turns go unannounced. The actor's progress stands for them."""
    if session.plan.steps_per_turn < session.plan.steps:
        return contextlib.nullcontext(lambda _: None)
    return progress.task(session.label(activity), total, unit, done)


class LocalDreamer:
    def __init__(self, model: WorldModel, agent: Agent, spec: EnvSpec, horizon: int) -> None:
        def rollout(starts: Windows, seed: Tensor) -> Trajectory:
            return imagine_rollout(
                model, agent, starts, seed, horizon=horizon, actions=spec.action_count
            )

        self._rollout = CompiledFunction(model, rollout)

    def dream(self, requests: Iterable[DreamRequest]) -> Iterator[Trajectory]:
        for request in requests:
            yield self._rollout(request.starts, request.seed)._replace(dreamed=True)
