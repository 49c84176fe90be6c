"""The three phases of an iteration. Each can start from any of its own checkpoints."""

import logging
import math
import statistics
import time
from collections.abc import Iterator

import numpy as np

from rlwm.agents.returns import survival
from rlwm.core import progress
from rlwm.core.errors import RunError
from rlwm.core.seeds import generator, tensor_seed
from rlwm.core.types import Array, Metrics, Trajectory, Windows
from rlwm.experience.footage import TrainingFootage
from rlwm.experience.shards import shard_path, write_shard
from rlwm.experience.split import Part
from rlwm.experience.windows import topped_up
from rlwm.loop.fit_budget import FitBudget, check_watched_term, fit_budget
from rlwm.loop.recording import real_trajectory
from rlwm.loop.session import Session
from rlwm.loop.workers import Collector, Dreamer, DreamRequest, PlayRequest
from rlwm.world_model.trainer import Trainer

log = logging.getLogger(__name__)

_STEPS_PER_REQUEST = 256
_HELD_OUT_BATCHES = 4


def collect(session: Session, collector: Collector) -> None:
    """Play the real game and store what happens. The agent may learn from it as it goes."""
    experiment, position, store = session.experiment, session.position, session.experience.store
    loop, envs, steps = experiment.loop, experiment.env.num_envs, session.plan.next_collection
    if not steps:
        return
    if position.done == 0:
        position.collection_start = len(store)
    rewards_since = np.count_nonzero(store.rows["reward"][position.collection_start :])
    at_random = (
        session.plan.real_steps_done < loop.exploration.random_steps
        or store.rewarded_steps - int(rewards_since) < loop.exploration.min_rewards
    )
    stride, saved = loop.real_rollout_steps or _STEPS_PER_REQUEST, len(store.pieces)
    label = _label(session, "playing")
    with progress.task(label, steps * envs, "steps", position.done * envs) as advance:
        while position.done < steps:
            request = _play_request(session, min(stride, steps - position.done), at_random)
            plays = collector.play(request)
            store.add(piece for play in plays for piece in play.pieces)
            if loop.real_rollout_steps is not None:
                trajectory = real_trajectory(plays, session.experience.signals)
                _learn(session, trajectory, "real", position.done, share=0.0)
            position.done += request.steps
            position.real_steps += request.steps * envs
            if position.done == steps or session.save_is_due:
                position.shards += 1
                shard = shard_path(session.folder.experience_path, position.shards)
                write_shard(shard, store.pieces[saved:])
                saved = len(store.pieces)
                if position.done < steps:  # The loop saves when the phase ends.
                    session.save()
            advance(request.steps * envs)
    position.collections += 1
    _review_collection(session)


def _review_collection(session: Session) -> None:
    position, store = session.position, session.experience.store
    rows = store.rows[position.collection_start :]
    rewards = session.experience.signals.reward(rows[~rows["is_first"]])
    position.tally("real", {"reward_per_step": float(rewards.mean(dtype=np.float64))})
    if scores := store.episode_scores(since=position.collection_start):
        position.tally("real", {"score": statistics.fmean(scores), "episodes": len(scores)})
    if not store.rewarded_steps:
        log.warning(
            "No reward in %s real steps, so there is nothing to learn from yet. If that lasts, "
            "explore for longer: loop.exploration.min_rewards and max_hold.",
            f"{position.real_steps:,}",
        )
    low, high = session.experiment.world_model.reward_bounds
    if rewards.min() < low or rewards.max() > high:
        log.warning(
            "Rewards run from %g to %g, but the world model can only dream %g to %g.",
            *(rewards.min(), rewards.max(), low, high),
        )


def fit(session: Session) -> None:
    """Fit the world model to all experience so far."""
    position, trainer, encoder = session.position, session.trainer, session.networks.encoder
    budget = fit_budget(session.plan, position)
    if trainer is not None and budget.size:
        if encoder and position.done == 0:
            encoder.pass_to_model()
        _update_model(session, trainer, budget)
        _measure_held_out(session, trainer)
    newly_borrowed = session.experiment.offline.model is not None and position.iteration == 1
    if encoder and (budget.size or newly_borrowed):
        encoder.pass_to_agent()


def _update_model(session: Session, trainer: Trainer, budget: FitBudget) -> None:
    position, counted_until = session.position, time.process_time()
    if position.done == 0:
        trainer.model.prepare(TrainingFootage(session.experience))
    anchors, seed = _training_anchors(session), session.experiment.seed
    label = _label(session, "fitting")
    with progress.task(label, math.ceil(budget.size), budget.unit, int(budget.spent)) as advance:
        while clocks := budget.next_clocks(trainer.config.updates_per_call):
            count, shown = len(clocks), int(budget.spent)
            place = (seed, position.iteration, "fit", position.done)
            windows = _sample(session, anchors, count * trainer.config.batch_size, place)
            losses = trainer.fit(windows, clocks, tensor_seed(*place, "noise"))
            check_watched_term(trainer.config.schedule, losses)
            position.tally("model", _finite(losses, "world_model.training.optimizer"), count)
            seconds = time.process_time() - counted_until
            position.count_updates(count, seconds)
            counted_until += seconds
            session.save_if_due()
            advance(int(budget.spent) - shown)


def _measure_held_out(session: Session, trainer: Trainer) -> None:
    position, seed = session.position, session.experiment.seed
    held_out = session.experience.anchors(Part.HELD_OUT)
    for batch in range(_HELD_OUT_BATCHES if len(held_out) else 0):
        place = (seed, position.iteration, "held out", batch)
        windows = _sample(session, held_out, trainer.config.batch_size, place)
        losses = trainer.measure(windows, position.model_updates, tensor_seed(*place, "noise"))
        position.tally("held_out", _finite(losses, "world_model.training.optimizer"))


def dream(session: Session, dreamer: Dreamer) -> None:
    """Train the agent inside the model."""
    position, loop = session.position, session.experiment.loop
    rollouts = session.plan.dream_rollouts(position.iteration)
    if not rollouts:
        return
    size, label = loop.dream_batch_size * loop.dream_horizon, _label(session, "dreaming")
    with progress.task(label, rollouts * size, "steps", position.done * size) as advance:
        for trajectory in dreamer.dream(_dream_requests(session, range(position.done, rollouts))):
            alive = np.asarray(survival(trajectory.continuation))
            reward = {"reward_per_step": float(np.average(trajectory.reward, weights=alive))}
            position.tally("dream", _finite(reward, "world_model.training.optimizer"))
            _learn(session, trajectory, "dream", position.done, share=position.done / rollouts)
            position.done += 1
            position.dream_steps += size
            session.save_if_due()
            advance(size)


def _play_request(session: Session, steps: int, at_random: bool) -> PlayRequest:
    store, envs = session.experience.store, range(session.experiment.env.num_envs)
    if not len(store):
        return PlayRequest(steps, 0, at_random, None, None)
    contexts = None
    if session.experiment.loop.real_rollout_steps is not None or not at_random:
        contexts = session.experience.windows(np.array([store.newest[env] for env in envs]), 0)
    histories = [store.history(env) for env in envs]
    return PlayRequest(steps, store.steps // len(envs), at_random, histories, contexts)


def _dream_requests(session: Session, numbers: range) -> Iterator[DreamRequest]:
    loop, store = session.experiment.loop, session.experience.store
    anchors = _training_anchors(session)
    openings = anchors[store.rows["is_first"][anchors]] if loop.dream_opening else anchors[:0]
    if loop.dream_starts == "latest":
        latest = anchors[anchors >= session.position.collection_start]
        anchors = latest if len(latest) else anchors
    for number in numbers:
        place = (session.experiment.seed, session.position.iteration, "dream", number)
        rng = generator(*place)
        starts = rng.choice(anchors, loop.dream_batch_size)
        if len(openings):
            starts[0] = rng.choice(openings)
        yield DreamRequest(session.experience.windows(starts, 0), tensor_seed(*place, "noise"))


def _training_anchors(session: Session) -> Array:
    anchors = session.experience.anchors(Part.TRAINING)
    if not len(anchors):
        raise RunError(
            "Every stored step is held out, so there is none to learn from. "
            "Raise loop.real_steps_per_iteration, or lower experience.held_out_share."
        )
    loop = session.experiment.loop
    eventful = session.experience.before_rewards(anchors, loop.dream_horizon)
    return topped_up(anchors, eventful, loop.min_share_before_rewards)


def _sample(session: Session, anchors: Array, count: int, place: tuple[int | str, ...]) -> Windows:
    chosen = generator(*place).choice(anchors, count)
    return session.experience.windows(chosen, session.networks.model.targets)


def _learn(session: Session, trajectory: Trajectory, kind: str, number: int, share: float) -> None:
    """`share` is how much of this iteration's dreaming is done."""
    position = session.position
    seed = tensor_seed(session.experiment.seed, position.iteration, "learn", kind, number)
    run_share = (position.iteration - 1 + share) / session.plan.iterations
    metrics = session.networks.agent.learn(trajectory, run_share, seed)
    position.tally(kind, _finite(metrics, "agent.optimizer"))


def _finite(metrics: Metrics, optimizer_key: str) -> Metrics:
    for name, value in metrics.items():
        if not math.isfinite(value):
            raise RunError(
                f"Training diverged: {name} is {value}, which is not finite. The last checkpoint "
                f"is intact. Start a new run with a lower {optimizer_key}.learning_rate."
            )
    return metrics


def _label(session: Session, activity: str) -> str:
    return f"Iteration {session.position.iteration}/{session.plan.iterations}: {activity}"
