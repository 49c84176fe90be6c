"""The loop: act in the real game, let each learner that is due learn, and again. Then score."""

import contextlib
import logging

from rlwm.core.files import write_json
from rlwm.loop.actor import Actor
from rlwm.loop.evaluator import final_request, scores_of
from rlwm.loop.interim import InterimScores
from rlwm.loop.learners import held_out_losses, learners_of
from rlwm.loop.session import Session
from rlwm.loop.workers import Evaluator, Workers

log = logging.getLogger(__name__)

_SHOWN = {
    "real/score": "score while training",
    "evaluation/mean": "interim score",
    "real/reward_per_step": "real reward per step",
    "dream/reward_per_step": "dreamed",
}


def train(session: Session, workers: Workers) -> None:
    """Work from the session's position to the end.

    SimPLe, Dreamer and model-free training differ only in their learners, and when those are due.
    """
    position, interim = session.position, InterimScores(session, workers.evaluator)
    interim.recover()
    with contextlib.closing(Actor(session, workers.collector)) as actor:
        learners = learners_of(session, actor, workers.dreamer)
        while position.phase != "end" or position.iteration < session.plan.iterations:
            if position.phase == "end":
                position.begin_iteration()
            for learner in learners:  # Before the actor, since a resumed run may stop in a turn.
                if learner.is_due:
                    learner.learn()
            interim.settle()
            if actor.steps_left:
                if position.played:  # Or there is nothing new to save.
                    session.save_if_due()
                actor.play()
            else:
                _end_iteration(session, interim)
    _score(session, workers.evaluator)


def _end_iteration(session: Session, interim: InterimScores) -> None:
    """Write a line of metrics, and a checkpoint."""
    experiment, position = session.experiment, session.position
    session.forget_dreams()
    if session.trainer is not None and position.fitted:
        for losses in held_out_losses(session, session.trainer):
            position.tally("held_out", losses)
    if session.inspector is not None:
        with session.evaluating():
            position.tally("inspect", session.inspector.metrics())
    session.count_cpu()
    row = {
        "iteration": position.iteration,
        "real_steps": position.real_steps,
        "real_frames": position.real_steps * experiment.env.frames_per_step,
        "model_updates": position.model_updates,
        "dream_steps": position.dream_steps,
        "cpu_seconds": round(position.cpu_seconds, 2),
        **position.take_means(),
    }
    position.history.append(row)
    interim.start(row)
    log.info(
        "Iteration %d/%d: %s real steps%s",
        position.iteration,
        session.plan.iterations,
        f"{position.real_steps:,}",
        "".join(f", {label} {_short(row[key])}" for key, label in _SHOWN.items() if key in row),
    )
    position.end_iteration()
    session.save()


def _short(figure: float) -> str:
    return f"{figure:,.0f}" if abs(figure) >= 1000 else f"{figure:.4g}"


def _score(session: Session, evaluator: Evaluator) -> None:
    request = final_request(session.experiment)
    with session.evaluating():
        episodes = evaluator.submit(request).result()
        inspector, folder, config = session.inspector, session.folder, session.experiment.evaluation
        if inspector is not None and (clips := config.final_model_clips):
            inspector.write_inspection(folder.inspection_path, clips, session.position)
        if inspector is not None and config.dream_video:
            inspector.film(folder.dream_video_path)
    scores = scores_of(episodes, session.experiment, session.position, request)
    write_json(session.folder.scores_path, scores.to_dict())
    session.publish()
