"""Plays whole games for their scores."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from rlwm.core import progress, runtime
from rlwm.core.protocols import Agent, BatchEnv, Observer
from rlwm.core.seeds import generator, integer_seed
from rlwm.core.types import Action, Array, EnvSpec, Step
from rlwm.envs.actions import checked_actions, uniform_actions
from rlwm.envs.config import EnvConfig
from rlwm.envs.make import make_env
from rlwm.evaluation.player import Player, Sight
from rlwm.evaluation.scores import Episode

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
    sight: Sight
    seed: int
    actions: list[Action] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)


class Contestant(Protocol):
    """Whoever is being scored."""

    def start(self) -> None: ...

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        """[ROWS] actions, given the games of the rows in play and uniform `noise` [ROWS, A]."""


def sights(games: Mapping[int, Game]) -> dict[int, Sight]:
    return {row: game.sight for row, game in games.items()}


class PolicyContestant:
    def __init__(self, observer: Observer, agent: Agent, spec: EnvSpec, temperature: float) -> None:
        self._player, self._temperature = Player(observer, agent, spec, ROWS), temperature

    def start(self) -> None:
        self._player.forget()

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        return self._player.see(sights(games), noise, self._temperature)[1].action


class OutsideContestant:
    """Another library's agent, as a function from features [B, ...] to actions [B]."""

    def __init__(self, observer: Observer, agent: Agent, spec: EnvSpec, choose: Choose) -> None:
        self._player, self._choose = Player(observer, agent, spec, ROWS), choose

    def start(self) -> None:
        self._player.forget()

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        features, _ = self._player.see(sights(games), noise, temperature=0)
        return checked_actions(self._choose(np.array(features)), ROWS, self._player.spec)


@dataclass(frozen=True)
class Baseline:
    """Holds one action, or with None picks each action uniformly."""

    action: Action | None = None

    def start(self) -> None:
        """A baseline remembers nothing."""

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        if self.action is None:
            return uniform_actions(_spec_of(games), noise)
        return np.array([self.action] * ROWS)


def play_episodes(
    config: EnvConfig,
    contestant: Contestant,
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
    contestant.start()
    with contextlib.ExitStack() as stack:
        episodes = progress.task("Evaluating", len(numbers), "episodes", steady=False)
        advance = stack.enter_context(episodes)
        count_steps = stack.enter_context(progress.task("Evaluation so far", None, "steps"))
        # The emulator releases the interpreter lock. Other envs may not be safe in threads.
        threaded = config.game is not None and runtime.threads() > 1
        each = stack.enter_context(ThreadPoolExecutor(runtime.threads())).map if threaded else map
        while waiting or games:
            while waiting and len(games) < at_once and waiting[0] % ROWS not in games:
                if not spare:
                    spare.append(stack.enter_context(contextlib.closing(make_env(config, 1))))
                number, env = waiting.pop(0), spare.pop()
                seed, rng = integer_seed(*place, "env", number), generator(*place, "act", number)
                first = Sight(env.reset([seed])[0], is_first=True)
                games[number % ROWS] = Game(number, env, rng, first, seed)
            actions = _choose(contestant, games)
            steps = list(each(_step, games.values(), actions))
            for (row, game), action, step in zip(list(games.items()), actions, steps, strict=True):
                game.sight = Sight(step.final_observation[0], action)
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


def _choose(contestant: Contestant, games: Mapping[int, Game]) -> list[Action]:
    action_count = _spec_of(games).action_count
    noise = np.full((ROWS, action_count), 0.5, np.float32)
    for row, game in games.items():
        noise[row] = game.rng.random(action_count, np.float32)
    actions = contestant.actions(games, noise)
    return [actions[row] for row in games]


def _step(game: Game, action: Action) -> Step:
    return game.env.step(np.array([action]))
