"""The loop: play, fit, dream, and again. Then score."""

import logging

from rlwm.core.files import write_json
from rlwm.loop import phases
from rlwm.loop.evaluator import final_request, scores_of
from rlwm.loop.interim import InterimScores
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
    """Work from the session's position to the end. A checkpoint follows every phase."""
    position, interim = session.position, InterimScores(session, workers.evaluator)
    interim.recover()
    while position.phase != "end" or position.iteration < session.plan.iterations:
        match position.phase:
            case "end":
                position.iteration += 1
                position.enter("collect")
                continue
            case "collect":
                phases.collect(session, workers.collector)
                position.enter("fit")
            case "fit":
                phases.fit(session)
                position.enter("dream")
            case "dream":
                phases.dream(session, workers.dreamer)
                session.forget_dreams()
                _sum_up(session, interim)
                position.enter("end")
        interim.settle()
        # With no model the fit and dream phases are empty, so one checkpoint serves all three.
        if session.trainer is not None or position.phase == "end":
            session.save()
    _score(session, workers.evaluator)


def _sum_up(session: Session, interim: InterimScores) -> None:
    experiment, position = session.experiment, session.position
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
