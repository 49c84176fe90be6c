"""The planner as an actor, and the two places where it plays its rollouts.

Shapes: N rollouts, T steps, A actions.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import tensorflow as tf

from rlwm.agents.planner import Rollouts, Search, discounted_returns
from rlwm.agents.player import Observation, Player, RandomActor, callable_from_host
from rlwm.core.errors import InputError
from rlwm.core.protocols import Critic, KnowsProbabilities, Policy, RunsOnHost, Searches, WorldModel
from rlwm.core.runtime import CompiledFunction
from rlwm.core.seeds import generator, tensor_seed
from rlwm.core.types import Array, Decision, EnvSpec, State, Step, Tensor
from rlwm.envs.config import EnvConfig
from rlwm.envs.gymnasium_env import CopyableGame
from rlwm.evaluation.episodes import ROWS, Game, observations
from rlwm.evaluation.scores import Planner
from rlwm.replay.replay import Signals

_PRIOR_DRAWS = 128  # for an agent that cannot state its probabilities


class Request(NamedTuple):
    """The rollouts that are wanted from one state."""

    first_actions: Array  # [N]
    noise: Array  # [T, N, A] uniform, for the action that follows each step
    seed: Array  # [2] int32


class Simulator(Protocol):
    def follow(self, row: int, game: Game) -> None:
        """Told of every step of the real game in `row`."""

    def rollouts(self, player: Player, row: int, request: Request) -> Rollouts:
        """From where the game that `player` watches in `row` stands."""

    def close(self) -> None: ...


class ModelSimulator:
    """All rollouts of a decision are one batch in one compiled call."""

    def __init__(self, model: WorldModel, agent: Policy) -> None:
        self._model, self._agent = model, agent
        self._imagine = CompiledFunction(model, self._imagined)

    def follow(self, row: int, game: Game) -> None:
        """The player's state is all that a dream starts from."""

    def rollouts(self, player: Player, row: int, request: Request) -> Rollouts:
        imagined = self._imagine(player.state, np.array(row, np.int32), request)
        return Rollouts(*map(np.asarray, imagined))

    def close(self) -> None:
        """A dream holds nothing that needs closing."""

    def _imagined(self, states: State, row: Tensor, request: Request) -> Rollouts:
        model, agent, (horizon, size, _) = self._model, self._agent, request.noise.shape
        seeds = tf.random.experimental.stateless_split(request.seed, horizon)

        def step(t: Tensor, state: State, action: Tensor, tape: Tensor) -> tuple[Any, ...]:
            after = model.imagine(state, action, seeds[t])
            decision = agent.act(model.features(after.state), request.noise[t], tf.constant(1.0))
            tape = tape.write(t, tf.stack([after.reward, after.continuation]))
            return t + 1, after.state, decision.action, tape

        start = tf.nest.map_structure(lambda part: tf.gather(part, tf.fill([size], row)), states)
        _, state, _, tape = tf.while_loop(
            lambda t, *_: t < horizon,
            step,
            (0, start, request.first_actions, tf.TensorArray(tf.float32, horizon)),
            maximum_iterations=horizon,
        )
        signals = tape.stack()
        value = agent.value(model.features(state)) if isinstance(agent, Critic) else tf.zeros(size)
        return Rollouts(signals[:, 0], signals[:, 1], value)


class SteppedModelSimulator(ModelSimulator):
    """For an agent on the host, which acts between the model's compiled steps."""

    def __init__(self, model: WorldModel, agent: Policy) -> None:
        self._agent, self._step = agent, CompiledFunction(model, model.imagine)
        self._features = CompiledFunction(model, model.features)

    def rollouts(self, player: Player, row: int, request: Request) -> Rollouts:
        agent, action, signals = self._agent, request.first_actions, []
        state = tf.nest.map_structure(lambda x: np.take(x, [row] * len(action), 0), player.state)
        for t, noise in enumerate(request.noise):
            after = self._step(state, action, tensor_seed(*request.seed.tolist(), t))
            state, features = after.state, self._features(after.state).numpy()
            action = np.asarray(agent.act(features, noise, np.float32(1)).action, np.int32)
            signals.append((after.reward, after.continuation))
        reward, continuation = np.swapaxes(signals, 0, 1)
        value = agent.value(features) if isinstance(agent, Critic) else np.zeros(len(action))
        return Rollouts(reward, continuation, value)


class EmulatorSimulator:
    """Copies of the real game: a perfect model. `rollout_player` has a row for each copy."""

    def __init__(self, config: EnvConfig, rollout_player: Player) -> None:
        self._config, self._player = config, rollout_player
        self._signals = Signals(config.rewards, config.life_loss_ends_episode)
        self._games: dict[int, CopyableGame] = {}
        agent, observer = rollout_player.agent, rollout_player.observer
        self._value = None
        if isinstance(agent, Critic):
            self._value = callable_from_host(agent, agent.value, observer)

    def follow(self, row: int, game: Game) -> None:
        if row not in self._games:
            self._games[row] = CopyableGame(self._config)
        own, (shown, action, is_first) = self._games[row], game.observation
        frame = own.reset(game.seed) if is_first else own.step(int(action)).observation
        if not np.array_equal(frame, shown):
            raise InputError(
                f"A copy of {self._config.label} showed another frame than the game, for the same "
                "seed and actions. So the planner cannot use the emulator: plan in the model."
            )

    def rollouts(self, player: Player, row: int, request: Request) -> Rollouts:
        actions, count = request.first_actions.tolist(), len(request.first_actions)
        rng = generator(*request.seed.tolist())
        copies = [self._games[row].copy(own_rng) for own_rng in rng.spawn(count)]
        self._player.branch_from(player, row)
        reward, continuation = np.zeros((2, *request.noise.shape[:2]))
        playing = list(range(count))
        for t, noise in enumerate(request.noise):
            step = Step.of_rows(copies[n](actions[n]) for n in playing)
            reward[t, playing] = self._signals.reward(step._asdict())
            continuation[t, playing] = self._signals.continuation(step._asdict()) * ~step.ended
            frames = zip(playing, step.observation, strict=True)
            seen = {n: Observation(frame, actions[n]) for n, frame in frames}
            all_rows = np.resize(noise, (self._player.size, noise.shape[1]))
            features, decision = self._player.see(seen, all_rows, temperature=1.0)
            actions, playing = decision.action.tolist(), np.flatnonzero(continuation[t]).tolist()
            if not playing:
                break
        value = np.asarray(self._value(features))[:count] if self._value else np.zeros(count)
        return Rollouts(reward, continuation, value)

    def close(self) -> None:
        for game in self._games.values():
            game.close()


class SearchingPolicy:
    """Takes the best action of an agent's own search."""

    runs_on_host = True

    def __init__(self, planner: Planner, agent: Searches) -> None:
        self._planner, self._agent = planner, agent

    def act(self, features: Array, noise: Array, temperature: Array) -> Decision:
        planner = self._planner
        merits = self._agent.planner_merits(
            features, planner.horizon, planner.rollouts, planner.uct_weight
        )
        action = np.lexsort((noise, merits))[:, -1]  # The noise breaks ties.
        return Decision(action.astype(np.int32), np.zeros(len(action), np.float32))


class PlanningActor:
    """Plans for one game at a time, so that an episode does not depend on those beside it."""

    def __init__(
        self,
        planner: Planner,
        env: EnvConfig,
        spec: EnvSpec,
        model: Any,
        agent: Policy,
        gamma: float,
    ) -> None:
        self._planner, self._gamma, self._action_count = planner, gamma, spec.action_count
        agent = agent if planner.rollout_policy == "policy" else RandomActor(spec)
        self._player = Player(model, agent, spec, ROWS)
        self.in_step = self._player.in_step
        self._act = callable_from_host(agent, agent.act, model)
        self._probabilities = None
        if isinstance(agent, KnowsProbabilities):
            self._probabilities = callable_from_host(agent, agent.action_probabilities, model)
        by_uct = planner.rollouts // 2 if planner.uct_weight else 0
        self._even_rollouts = spec.action_count * (planner.rollouts - by_uct)
        self._uct_rollouts = spec.action_count * by_uct
        self._searches: dict[int, Search] = {}
        self._simulator: Simulator
        if planner.simulator == "emulator":
            rollout_player = Player(model, agent, spec, self._even_rollouts)
            self._simulator = EmulatorSimulator(env, rollout_player)
        elif isinstance(agent, RunsOnHost):
            self._simulator = SteppedModelSimulator(model, agent)
        else:
            self._simulator = ModelSimulator(model, agent)

    def start(self) -> None:
        self._player.forget()

    def actions(self, games: Mapping[int, Game], noise: Array) -> Array:
        features = np.asarray(self._player.see(observations(games), noise, temperature=0)[0])
        actions = np.zeros(ROWS, np.int32)
        for row, game in games.items():
            merits = self._merits(row, game, self._prior(features[row], game.rng))
            actions[row] = np.lexsort((noise[row], merits))[-1]  # The noise breaks ties.
        return actions

    def close(self) -> None:
        self._simulator.close()

    def _prior(self, features: Array, rng: np.random.Generator) -> Array:
        """The rollout policy's chances, [A]."""
        count = self._action_count
        if self._planner.rollout_policy == "random":
            return np.full(count, 1 / count)
        if self._probabilities:
            return np.asarray(self._probabilities(features[None]))[0]
        noise = rng.random((_PRIOR_DRAWS, count), np.float32)
        decision = self._act(features[None].repeat(len(noise), 0), noise, np.float32(1))
        return np.bincount(decision.action, minlength=count) / len(noise)

    def _merits(self, row: int, game: Game, prior: Array) -> Array:
        if game.observation.is_first:
            self._searches[row] = Search(self._planner.uct_weight)
        self._simulator.follow(row, game)
        search = self._searches[row]
        first_actions = np.arange(self._even_rollouts, dtype=np.int32) % self._action_count
        returns = self._returns(row, first_actions, game.rng)
        if self._uct_rollouts:
            more = search.allocate(first_actions, returns, prior, self._uct_rollouts)
            first_actions = np.append(first_actions, more)
            returns = np.append(returns, self._returns(row, more, game.rng))
        return search.merits(first_actions, returns, prior)

    def _returns(self, row: int, first_actions: Array, rng: np.random.Generator) -> Array:
        """Every action's nth rollout gets the same noise, which keeps luck out of comparisons."""
        chosen = np.eye(self._action_count, dtype=int)[first_actions]
        nth = (chosen.cumsum(0) * chosen).sum(1) - 1
        noise = rng.random((self._planner.horizon, nth.max() + 1, self._action_count), np.float32)
        request = Request(first_actions, noise[:, nth], rng.integers(2**31 - 1, size=2, dtype="i4"))
        return discounted_returns(self._simulator.rollouts(self._player, row, request), self._gamma)
