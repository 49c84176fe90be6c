"""Plays whole games, for their scores and for videos."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from rlwm.agents.player import Observation, Player
from rlwm.config.experiment import Experiment
from rlwm.core import progress
from rlwm.core.protocols import Agent, BatchEnv, Observer, Policy
from rlwm.core.seeds import generator, integer_seed
from rlwm.core.types import Action, Array, EnvSpec, Step
from rlwm.envs.config import EnvConfig
from rlwm.envs.gymnasium_env import GymnasiumBatch, env_spec
from rlwm.envs.spaces import checked_actions, uniform_actions
from rlwm.evaluation.scores import Episode, ScoreRequest, Scores
from rlwm.evaluation.video import Panel, picture, write_video
from rlwm.runs.checkpoints import Position

log = logging.getLogger(__name__)

ROWS = 16  # Episode e always plays in row e % ROWS of the networks' batch.

Choose = Callable[[Array], Array]


class Moves(NamedTuple):
    """All that it takes to play an episode again, and the score that must come of it."""

    seed: int
    actions: list[Action]
    score: float


@dataclass
class Game:
    """An episode under way."""

    number: int
    env: BatchEnv
    rng: np.random.Generator
    observation: Observation
    seed: int
    actions: list[Action] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class EpisodeActor(Protocol):
    """Whoever is being scored."""

    @property
    def in_step(self) -> bool:
        """Whether the games that it plays at once must all begin at `start`."""

    def start(self) -> None: ...

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        """[ROWS] actions, given the games of the rows in play and uniform `noise` [ROWS, A]."""


def observations(games: Mapping[int, Game]) -> dict[int, Observation]:
    return {row: game.observation for row, game in games.items()}


class AgentActor:
    def __init__(
        self, observer: Observer, agent: Policy, spec: EnvSpec, temperature: float
    ) -> None:
        self._player, self._temperature = Player(observer, agent, spec, ROWS), temperature
        self.in_step = self._player.in_step

    def start(self) -> None:
        self._player.forget()

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        return self._player.see(observations(games), noise, self._temperature)[1].action


class OutsideActor:
    """Another library's agent, as a function from features [B, ...] to the env's actions [B]."""

    def __init__(self, observer: Observer, agent: Agent, spec: EnvSpec, choose: Choose) -> None:
        self._player, self._choose = Player(observer, agent, spec, ROWS), choose
        self.in_step = self._player.in_step

    def start(self) -> None:
        self._player.forget()

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        features, _ = self._player.see(observations(games), noise, temperature=0)
        spec = self._player.spec
        return checked_actions(self._choose(np.array(features)), ROWS, spec, spec.action_start)


@dataclass(frozen=True)
class Baseline:
    """Holds one action, or with None picks each action uniformly."""

    action: Action | None = None
    in_step = False

    def start(self) -> None:
        """A baseline remembers nothing."""

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        if self.action is None:
            return uniform_actions(_spec_of(games), noise)
        return np.array([self.action] * ROWS)


def play_episodes(
    config: EnvConfig,
    actor: EpisodeActor,
    numbers: Sequence[int],
    place: tuple[int | str, ...],
    at_once: int = ROWS,
    watch: Callable[[int, Moves], None] | None = None,
) -> list[Episode]:
    """Play the episodes with these numbers. Each depends only on `place` and its own number.

    `watch(number, moves)` is told of each episode when it ends.
    """
    waiting, spare = list(numbers), list[BatchEnv]()
    games: dict[int, Game] = {}
    finished: dict[int, Episode] = {}
    with contextlib.ExitStack() as stack:
        episodes = progress.task("Evaluating", len(numbers), "episodes", steady=False)
        advance = stack.enter_context(episodes)
        count_steps = stack.enter_context(progress.task("Evaluation so far", None, "steps"))
        while waiting or games:
            if not games and (actor.in_step or not finished):
                actor.start()
            room = 0 if games and actor.in_step else at_once
            while waiting and len(games) < room and waiting[0] % ROWS not in games:
                if not spare:
                    spare.append(stack.enter_context(contextlib.closing(GymnasiumBatch(config, 1))))
                number, env = waiting.pop(0), spare.pop()
                seed, rng = integer_seed(*place, "env", number), generator(*place, "act", number)
                first = Observation(env.reset([seed])[0], is_first=True)
                games[number % ROWS] = Game(number, env, rng, first, seed)
            actions = _choose(actor, games)
            steps = list(map(_step, games.values(), actions))
            for (row, game), action, step in zip(list(games.items()), actions, steps, strict=True):
                game.observation = Observation(step.final_observation[0], action)
                game.rewards.append(float(step.reward[0]))
                game.actions.append(action)
                if step.ended[0]:
                    capped = bool(step.truncated[0])
                    finished[game.number] = Episode(sum(game.rewards), len(game.rewards), capped)
                    spare.append(games.pop(row).env)
                    if watch:
                        watch(game.number, Moves(game.seed, game.actions, sum(game.rewards)))
            count_steps(len(steps))
            if ended := sum(step.ended[0] for step in steps):
                advance(ended)
    return [finished[number] for number in numbers]


def _spec_of(games: Mapping[int, Game]) -> EnvSpec:
    return next(iter(games.values())).env.spec


def _choose(actor: EpisodeActor, games: Mapping[int, Game]) -> list[Action]:
    action_count = _spec_of(games).action_count
    noise = np.full((ROWS, action_count), 0.5, np.float32)
    for row, game in games.items():
        noise[row] = game.rng.random(action_count, np.float32)
    actions = actor.actions(games, noise)
    return [actions[row] for row in games]


def _step(game: Game, action: Action) -> Step:
    return game.env.step(np.array([action]))


class LocalEvaluator:
    def __init__(self, experiment: Experiment, observer: Observer, agent: Agent) -> None:
        self._experiment, self._observer, self._agent = experiment, observer, agent
        self._actors: dict[float, AgentActor] = {}  # Each is compiled once.

    def submit(self, request: ScoreRequest) -> Future[list[Episode]]:
        scoring: Future[list[Episode]] = Future()
        scoring.set_result(self.play(request, range(request.episodes)))
        return scoring

    def play(self, request: ScoreRequest, numbers: Sequence[int]) -> list[Episode]:
        if request.temperature not in self._actors:
            self._actors[request.temperature] = AgentActor(
                self._observer, self._agent, env_spec(self._experiment.env), request.temperature
            )
        return play(self._experiment, self._actors[request.temperature], request, numbers)


def play(
    experiment: Experiment,
    actor: EpisodeActor,
    request: ScoreRequest,
    numbers: Sequence[int],
    watch: Callable[[int, Moves], None] | None = None,
) -> list[Episode]:
    """Some of a request's episodes. Their starts are apart from training's and other runs'."""
    env = experiment.env.model_copy(update={"max_episode_frames": request.max_frames})
    place = (experiment.seed, "evaluate", request.seed)
    return play_episodes(env, actor, numbers, place, experiment.evaluation.num_envs, watch)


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


def write_episode_video(path: Path, config: EnvConfig, moves: Moves) -> None:
    """Plays the episode again, at the game's own size and in colour."""
    write_video(path, _pictures(config, moves), config.steps_per_second)
    log.info("Wrote %s", path)


def _pictures(config: EnvConfig, moves: Moves) -> Iterator[Array]:
    color = config.color if config.wrappers else "rgb"  # A wrapper may count on grey screens.
    unscaled = config.model_copy(update={"height": None, "width": None, "color": color})
    score, task = 0.0, progress.task("Recording", len(moves.actions), "steps")
    with contextlib.closing(GymnasiumBatch(unscaled, 1)) as env, task as advance:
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
