"""The Python API: `rlwm.train`, `rlwm.load`, and the `Run` that they return."""

import contextlib
import dataclasses
import functools
import logging
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rlwm.config.experiment import Experiment
from rlwm.config.layers import Layer, Overrides, local_folder, override_layer
from rlwm.config.loading import experiment_from_layers
from rlwm.core import progress, runtime
from rlwm.core.errors import InputError, out_of_memory_as_run_error, suggestion
from rlwm.core.protocols import Discounting, Searches
from rlwm.core.settings import flattened
from rlwm.core.types import EnvSpec, MetricsCallback
from rlwm.envs.gymnasium_env import env_spec
from rlwm.evaluation.scores import Planner, Scores
from rlwm.loop.schedule import Plan
from rlwm.loop.wiring import Networks, build_networks, build_replay
from rlwm.replay.replay import Replay
from rlwm.replay.store import Part
from rlwm.runs.checkpoints import Checkpoint
from rlwm.runs.folder import RunFolder, read_experiment
from rlwm.runs.resuming import opened_experiment
from rlwm.world_model.config import MODEL_FREE

if TYPE_CHECKING:
    from rlwm.agents.player import TrainedPolicy
    from rlwm.envs.simulated import DreamEnv
    from rlwm.evaluation.episodes import Choose, EpisodeActor

log = logging.getLogger(__name__)

_AGENTS = ("policy", "random", "planner")
_VIEWS = ("both", "dream", "real")
# Settings of `env` that no score depends on.
_FOR_TRAINING = ("num_envs", "rewards", "life_loss_ends_episode")


def train(
    experiment: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | Sequence[str] = (),
    *,
    out: str | Path | None = None,
    callback: MetricsCallback | None = None,
) -> "Run":
    """Train an agent, or resume the run in `out`, and return the finished run.

    `experiment` is a shipped name, the path of a YAML file, or a mapping like such a file's.
    `overrides` is `{"env.game": "pong"}` or `["env.game=pong"]`. `out` defaults to
    `runs/NAME-GAME-seedN`. Raises `InputError` for bad settings and `RunError` if training fails.
    `callback` is given each new line of metrics, once that is complete and saved.
    """
    if callback is not None and not callable(callback):
        raise InputError(f"callback must be a function of a line of metrics, not {callback!r}.")
    config = read_experiment(experiment, overrides)
    return train_into(run_folder(out, experiment, config), config, callback=callback)


def load(run: str | Path, *, iteration: int | None = None, allow_plugins: bool = False) -> "Run":
    """Open a run folder, at its latest checkpoint or at the end of `iteration`.

    A run that names code from outside rlwm is refused unless `allow_plugins` is set, because
    importing that code executes it.
    """
    return Run(checked_folder(run, "run"), iteration=iteration, allow_plugins=allow_plugins)


def train_into(
    folder: Path,
    config: Experiment,
    address: str | None = None,
    callback: MetricsCallback | None = None,
) -> "Run":
    from rlwm.cluster.training import train_here, train_on_cluster

    with progress.display():
        log.info("%s", Plan(config).summary())
        if address is None:
            train_here(config, folder, callback)
        else:
            train_on_cluster(config, folder, address)
    return load(folder, allow_plugins=True)  # The caller named its plug-ins, if it has any.


def run_folder(
    out: str | Path | None, experiment: str | Path | Mapping[str, Any], config: Experiment
) -> Path:
    """`out`, or else a name that the same command arrives at again, and so resumes."""
    if out is not None:
        return checked_folder(out, "out")
    name = "experiment" if isinstance(experiment, Mapping) else Path(experiment).stem
    game = config.env.label.rpartition(":")[2]
    return checked_folder(
        Path("runs", re.sub(r"[^\w.-]+", "_", f"{name}-{game}-seed{config.seed}")), "out"
    )


def checked_folder(folder: str | Path, what: str) -> Path:
    """`folder` if it is, or could become, a local folder. `what` names it in errors."""
    absolute = local_folder(folder, what)
    try:
        existing = next(path for path in (absolute, *absolute.parents) if path.exists())
    except OSError as error:
        raise InputError(f"{what}: cannot use {folder} ({error.strerror}).") from None
    if not existing.is_dir():
        raise InputError(f"{what}: {existing} is a file. Give a folder.")
    return absolute if str(folder).startswith("~") else Path(folder)


class Run:
    """What `rlwm.train` and `rlwm.load` return. Using it never changes the folder."""

    def __init__(
        self, path: str | Path, *, iteration: int | None = None, allow_plugins: bool = False
    ) -> None:
        self._folder = RunFolder(path)
        self.path = self._folder.path
        self.config = opened_experiment(self._folder, allow_plugins=allow_plugins)
        self._chosen = None if iteration is None else self._folder.checkpoints.after(iteration)

    @property
    def scores(self) -> dict[str, Any] | None:
        """The final evaluation, as in scores.json. None until the run has finished."""
        return self._folder.scores

    @property
    def metrics(self) -> list[dict[str, Any]]:
        """The figures of each iteration, as in metrics.jsonl."""
        return self._folder.metrics

    @property
    def iterations(self) -> list[int]:
        """The iterations that `rlwm.load` can open."""
        return self._folder.checkpoints.iterations()

    @functools.cached_property
    def env_spec(self) -> EnvSpec:
        """What the real game shows, and which actions it takes."""
        return env_spec(self.config.env)

    @functools.cached_property
    def policy(self) -> "TrainedPolicy":
        """Call it with each frame of a game to get an action, and `.reset()` it between games."""
        networks, config = self._networks, self.config.evaluation
        from rlwm.agents.player import Player, TrainedPolicy
        from rlwm.envs.gymnasium_env import GymnasiumGame

        player = Player(networks.model, networks.agent, networks.spec, 1)
        if self.config.env.id is None:
            return TrainedPolicy(player, config.temperature, config.seed)
        game = GymnasiumGame(self.config.env)
        game.env.close()  # Only its spaces are needed.
        return TrainedPolicy(player, config.temperature, config.seed, game.as_frame, game.to_action)

    @out_of_memory_as_run_error()
    def evaluate(
        self,
        episodes: int | None = None,
        *,
        seed: int | None = None,
        temperature: float | None = None,
        agent: "str | Planner | Choose" = "policy",
        video: str | Path | None = None,
        overrides: Overrides = (),
    ) -> Scores:
        """Play whole real games. What is left out comes from the run's `evaluation` settings.

        `agent` is "policy", "random", "planner", an `rlwm.Planner`, or a function from a batch of
        features to its actions. `video` names a .webm, .webp or .gif file for the first episode.
        `overrides`, such as `{"env.sticky_actions": 0.25}`, change the env that is played.
        """
        if agent == "planner":
            agent = Planner()
        if isinstance(agent, Planner):
            self._check_planner(agent, temperature)
        elif not callable(agent) and agent not in _AGENTS:
            raise InputError(f"agent {agent!r} is not known. {suggestion(str(agent), _AGENTS)}")
        given = {"episodes": episodes, "seed": seed, "temperature": temperature}
        chosen = {name: _checked(name, value) for name, value in given.items() if value is not None}
        config, changes = self._with_env_changes(overrides)
        video_path, networks = self._video_path(video), self._networks
        from rlwm.evaluation.episodes import (
            Moves,
            final_request,
            play,
            scores_of,
            write_episode_video,
        )

        request = final_request(config)._replace(**chosen)
        moves: dict[int, Moves] = {}
        with _actor(config, networks, agent, request.temperature) as actor:
            numbers = range(request.episodes)
            played = play(config, actor, request, numbers, moves.__setitem__)
        if video_path:
            write_episode_video(video_path, config.env, moves[0])
        scores = scores_of(played, config, self._checkpoint.position, request)
        scores = dataclasses.replace(scores, env_changes=changes or None)
        if isinstance(agent, Planner):
            settings = agent.model_dump()
            return dataclasses.replace(scores, agent="planner", temperature=0.0, planner=settings)
        return dataclasses.replace(scores, agent="outside" if callable(agent) else agent)

    @out_of_memory_as_run_error()
    def inspect(
        self, *, horizon: int = 50, clips: int = 64, video: str | Path | None = None
    ) -> dict[str, Any]:
        """What `rlwm inspect --json` prints. `video` names a file for real | dream | difference."""
        self._require_model("inspect")
        horizon, clips = _checked("horizon", horizon), _checked("clips", clips)
        video_path, experience = self._video_path(video), self._experience
        from rlwm.loop.session import build_inspector

        inspector = build_inspector(self.config, self._networks, experience)
        result = inspector.inspect(horizon, clips, self._checkpoint.position)
        if video_path:
            inspector.write_video(video_path, horizon)
        return result

    def play(
        self,
        view: Literal["both", "dream", "real"] = "both",
        *,
        video: str | Path | None = None,
        fps: float | None = None,
        seed: int = 0,
    ) -> None:
        """Open the window of `rlwm play`, and return when it is closed."""
        if view not in _VIEWS:
            raise InputError(f"view {view!r} is not known. {suggestion(view, _VIEWS)}")
        self._require_images("play in", "Score the agent with `rlwm evaluate`.")
        if self.env_spec.action_kind != "discrete":
            raise InputError(
                f"{self.config.env.label} has continuous actions, which keys cannot give. "
                "Watch the agent with `rlwm evaluate --video`."
            )
        if view != "real":
            self._require_model("play in", " The real game is open to you with --view real.")
        fps = self.config.env.steps_per_second if fps is None else _checked("fps", fps)
        seed, path = _checked("seed", seed), self._video_path(video)
        from rlwm.evaluation.play import play_in_window

        play_in_window(
            self.config,
            lambda: (self._networks.model, self._networks.agent),
            view,
            video=path,
            fps=fps,
            seed=seed,
        )

    def dream_env(self, num_envs: int, *, horizon: int | None = None) -> "DreamEnv":
        """The dream as a Gymnasium `VectorEnv`, whose observations are the model's features.

        Dreams start from the run's real experience, and are truncated after `horizon` steps:
        by default the run's `loop.dream_horizon`.
        """
        self._require_model("dream in")
        num_envs = _checked("num_envs", num_envs)
        steps = _checked("horizon", self.config.loop.dream_horizon if horizon is None else horizon)
        experience, model = self._experience, self._networks.model
        from rlwm.envs.simulated import DreamEnv, SimulatedEnv

        starts = experience.window_starts(Part.TRAINING)
        if not len(starts):
            raise InputError(f"{self.path} has no experience yet. Let its training run first.")
        dreams = SimulatedEnv(
            model,
            self._networks.spec,
            lambda rng: experience.windows(rng.choice(starts, 1), 0),
            steps,
        )
        dtype = model.feature_spec.dtype.as_numpy_dtype
        has_pictures = self._networks.spec.observation_kind == "image"
        fps = self.config.env.steps_per_second if has_pictures else None
        return DreamEnv(dreams, num_envs, dtype, fps)

    def _with_env_changes(self, overrides: Overrides) -> tuple[Experiment, dict[str, Any]]:
        """The run's settings with another env, and what differs. The networks must fit that env."""
        layer = override_layer(overrides, "overrides")
        if not layer.data:
            return self.config, {}
        for key in flattened(layer.data):
            if not key.startswith("env.") or key.removeprefix("env.") in _FOR_TRAINING:
                raise InputError(
                    f"{key} cannot be changed for an evaluation. Only the `env` settings that say "
                    "which game is played, and how, can. For episodes, seed and temperature there "
                    "are options."
                )
        trained = Layer(str(self._folder.config_path), self.config.model_dump())
        env = experiment_from_layers([trained, layer]).env
        then, now = (each.model_dump(mode="json") for each in (self.config.env, env))
        changes = {
            f"env.{key}": {"trained": then[key], "scored": now[key]}
            for key in now
            if now[key] != then[key]
        }
        if (spec := env_spec(env)) != self.env_spec:
            raise InputError(
                f"{', '.join(key for key in changes if key[4:] in layer.data['env'])}: this run's "
                f"networks take {_described(self.env_spec)}, but the changed env has "
                f"{_described(spec)}. Leave that change out, or train a new run with it."
            )
        return self.config.model_copy(update={"env": env}), changes

    def _check_planner(self, planner: Planner, temperature: float | None) -> None:
        if temperature is not None:
            raise InputError("The planner always takes its best action. Leave out the temperature.")
        if self.env_spec.action_kind != "discrete":
            raise InputError(
                f"The planner tries every action, but those of {self.config.env.label} are "
                "continuous. Use --agent policy."
            )
        if planner.simulator == "model":
            self._require_model("plan in", " Plan in the real game with --simulator emulator.")

    def _video_path(self, video: str | Path | None) -> Path | None:
        if video is None:
            return None
        self._require_images("record", "Leave out the video.")
        from rlwm.evaluation.video import checked_video_path

        path, own = Path(video).expanduser(), self._folder.dream_video_path
        if own.exists() and path.resolve() == own.resolve():
            raise InputError(f"{path} was written by the run's training. Choose another name.")
        return checked_video_path(path)

    def _require_images(self, purpose: str, alternative: str) -> None:
        if self.env_spec.observation_kind != "image":
            raise InputError(
                f"{self.config.env.label} observes vectors, so there is no picture to {purpose}. "
                f"{alternative}"
            )

    def _require_model(self, purpose: str, alternative: str = "") -> None:
        if self.config.world_model.name == MODEL_FREE:
            raise InputError(
                f"{self.path} has no world model to {purpose}: it was trained with "
                f"world_model.name={MODEL_FREE}.{alternative}"
            )

    @functools.cached_property
    def _checkpoint(self) -> Checkpoint:
        return self._chosen or self._folder.latest_checkpoint()

    @property
    def _networks(self) -> Networks:
        networks = self._restored_networks
        runtime.start(self.config.on_this_machine().runtime)  # Another run may have started since.
        return networks

    @functools.cached_property
    def _restored_networks(self) -> Networks:
        """On whatever device this machine has, which need not be the one that trained them."""
        checkpoint = self._checkpoint
        networks = build_networks(self.config.on_this_machine())
        networks.restore(checkpoint)
        return networks

    @functools.cached_property
    def _experience(self) -> Replay:
        """As it was at the checkpoint."""
        pieces = self._folder.read_experience(self._checkpoint.position.shards)
        experience = build_replay(self.config, self._networks.model)
        experience.store.add(pieces)
        return experience


@contextlib.contextmanager
def _actor(
    experiment: Experiment, networks: Networks, who: "str | Planner | Choose", temperature: float
) -> Iterator["EpisodeActor"]:
    from rlwm.evaluation.episodes import AgentActor, Baseline, OutsideActor
    from rlwm.evaluation.planning import PlanningActor, SearchingPolicy

    model, agent, spec = networks.model, networks.agent, networks.spec
    if (
        isinstance(who, Planner)
        and (who.simulator, who.rollout_policy) == ("model", "policy")
        and isinstance(agent, Searches)
    ):
        yield AgentActor(model, SearchingPolicy(who, agent), spec, temperature)
    elif isinstance(who, Planner):
        gamma = experiment.agent.gamma if isinstance(experiment.agent, Discounting) else 1.0
        planner = PlanningActor(who, experiment.env, spec, model, agent, gamma)
        with contextlib.closing(planner):
            yield planner
    elif callable(who):
        yield OutsideActor(model, agent, spec, who)
    elif who == "random":
        yield Baseline()
    else:
        yield AgentActor(model, agent, spec, temperature)


def _described(spec: EnvSpec) -> str:
    actions = spec.action_bounds or ", ".join(spec.action_names)
    return f"frames of shape {spec.observation_shape} and the actions {actions}"


def _checked(name: str, value: Any) -> Any:
    whole, lowest = name not in ("temperature", "fps"), int(name not in ("temperature", "seed"))
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not is_number or not lowest <= value < math.inf:
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} of at least {lowest}, not {value!r}.")
    return int(value) if whole else float(value)
