"""Interim scores. An evaluator in another process works on one while the next iteration trains."""

import logging
import statistics

from rlwm.core.errors import InputError
from rlwm.loop.evaluator import interim_request
from rlwm.loop.session import Session
from rlwm.loop.workers import Evaluator, Scoring

log = logging.getLogger(__name__)


class InterimScores:
    """Adds a score to its iteration's row of the history. At most one is ever outstanding."""

    def __init__(self, session: Session, evaluator: Evaluator) -> None:
        self._session, self._evaluator = session, evaluator
        self._outstanding: tuple[dict[str, int | float], Scoring] | None = None

    def start(self, row: dict[str, int | float]) -> None:
        """Score the present weights, if the iteration that `row` sums up is due."""
        self.settle(wait=True)
        if self._is_due(row):
            self._submit(row)
            self.settle(wait=row["iteration"] >= self._session.plan.iterations)

    def settle(self, *, wait: bool = False) -> None:
        if self._outstanding is None:
            return
        row, scoring = self._outstanding
        if wait or scoring.done():
            episodes, self._outstanding = scoring.result(), None
            row["evaluation/mean"] = statistics.fmean(episode.score for episode in episodes)
            row["evaluation/capped"] = float(sum(episode.capped for episode in episodes))

    def recover(self) -> None:
        """Ask again for a score that was outstanding when the run stopped."""
        history, networks = self._session.position.history, self._session.networks
        if not history or not self._is_due(history[-1]) or "evaluation/mean" in history[-1]:
            return
        iteration = int(history[-1]["iteration"])
        try:
            then = self._session.folder.checkpoints.after(iteration)
        except InputError:
            log.warning("Iteration %d has no checkpoint left, so no interim score.", iteration)
            return
        now = networks.get_arrays()
        networks.set_arrays(then.arrays)
        self._submit(history[-1])
        networks.set_arrays(now)

    def _is_due(self, row: dict[str, int | float]) -> bool:
        every = self._session.experiment.evaluation.every
        return bool(every) and row["iteration"] % every == 0

    def _submit(self, row: dict[str, int | float]) -> None:
        with self._session.evaluating():
            scoring = self._evaluator.submit(interim_request(self._session.experiment))
        self._outstanding = row, scoring
