"""Scores an agent in this process."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future

from rlwm.core.protocols import Agent, Observer
from rlwm.envs.make import env_spec
from rlwm.evaluation.episodes import Contestant, Moves, PolicyContestant, play_episodes
from rlwm.evaluation.scores import Episode, Scores
from rlwm.loop.config import Experiment
from rlwm.loop.position import Position
from rlwm.loop.workers import ScoreRequest, Scoring


class LocalEvaluator:
    def __init__(self, experiment: Experiment, observer: Observer, agent: Agent) -> None:
        self._experiment, self._observer, self._agent = experiment, observer, agent
        self._contestants: dict[float, PolicyContestant] = {}  # Each is compiled once.

    def submit(self, request: ScoreRequest) -> Scoring:
        scoring: Future[list[Episode]] = Future()
        scoring.set_result(self.play(request, range(request.episodes)))
        return scoring

    def play(self, request: ScoreRequest, numbers: Sequence[int]) -> list[Episode]:
        if request.temperature not in self._contestants:
            self._contestants[request.temperature] = PolicyContestant(
                self._observer, self._agent, env_spec(self._experiment.env), request.temperature
            )
        return play(self._experiment, self._contestants[request.temperature], request, numbers)


def play(
    experiment: Experiment,
    contestant: Contestant,
    request: ScoreRequest,
    numbers: Sequence[int],
    watch: Callable[[int, Moves], None] | None = None,
) -> list[Episode]:
    """Some of a request's episodes. Their starts are apart from training's and other runs'."""
    env = experiment.env.model_copy(update={"max_episode_frames": request.max_frames})
    place = (experiment.seed, "evaluate", request.seed)
    return play_episodes(env, contestant, numbers, place, experiment.evaluation.num_envs, watch)


def final_request(experiment: Experiment) -> ScoreRequest:
    config = experiment.evaluation
    cap = experiment.env.max_episode_frames
    return ScoreRequest(config.episodes, config.seed, config.temperature, cap)


def interim_request(experiment: Experiment) -> ScoreRequest:
    config, final = experiment.evaluation, final_request(experiment)
    cap = min(config.interim_max_frames, final.max_frames)
    return final._replace(episodes=config.interim_episodes, max_frames=cap)


def scores_of(
    episodes: Sequence[Episode],
    experiment: Experiment,
    position: Position,
    request: ScoreRequest,
) -> Scores:
    return Scores(
        game=experiment.env.label,
        real_steps=position.real_steps,
        borrowed_real_steps=position.borrowed_real_steps,
        scores=[episode.score for episode in episodes],
        episode_steps=[episode.steps for episode in episodes],
        capped=sum(episode.capped for episode in episodes),
        agent="policy",
        temperature=request.temperature,
        seed=request.seed,
        run_seed=experiment.seed,
        iteration=position.iteration,
        phase=position.phase,
        protocol=experiment.env.protocol(),
    )
