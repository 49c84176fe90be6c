"""The loop: play, fit, dream, and again. Then score."""

import logging
import statistics

from rlwm.core.files import write_json
from rlwm.loop import phases
from rlwm.loop.evaluator import final_request, interim_request, scores_of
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
    position = session.position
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
                _sum_up(session, workers.evaluator)
                position.enter("end")
        session.save()
    _score(session, workers.evaluator)


def _sum_up(session: Session, evaluator: Evaluator) -> None:
    experiment, position = session.experiment, session.position
    if experiment.evaluation.every and position.iteration % experiment.evaluation.every == 0:
        with session.evaluating():
            episodes = evaluator.submit(interim_request(experiment))()
        mean = statistics.fmean(episode.score for episode in episodes)
        position.tally("evaluation", {"mean": mean, "capped": sum(e.capped for e in episodes)})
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
    log.info(
        "Iteration %d/%d: %s real steps%s",
        position.iteration,
        session.plan.iterations,
        f"{position.real_steps:,}",
        "".join(f", {label} {row[key]:,.4g}" for key, label in _SHOWN.items() if key in row),
    )


def _score(session: Session, evaluator: Evaluator) -> None:
    request = final_request(session.experiment)
    with session.evaluating():
        episodes = evaluator.submit(request)()
        if session.inspector is not None and session.experiment.evaluation.dream_video:
            session.inspector.film(session.folder.dream_video_path)
    scores = scores_of(episodes, session.experiment, session.position, request)
    write_json(session.folder.scores_path, scores.to_dict())
    session.publish()
