"""A run folder, opened for use."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Iterator
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rlwm.core.errors import InputError, suggestion
from rlwm.core.types import EnvSpec
from rlwm.envs.make import env_spec
from rlwm.evaluation.config import Planner
from rlwm.evaluation.scores import Scores
from rlwm.loop.build import Networks, build_networks, build_replay
from rlwm.loop.checkpoints import Checkpoint
from rlwm.loop.config import Experiment
from rlwm.loop.run_folder import RunFolder
from rlwm.replay.replay import Replay
from rlwm.replay.store import Part
from rlwm.world_model.config import MODEL_FREE

if TYPE_CHECKING:
    from rlwm.evaluation.episodes import Choose, Contestant
    from rlwm.evaluation.policy import Policy
    from rlwm.loop.dream_env import DreamEnv

_AGENTS = ("policy", "random", "planner")
_VIEWS = ("both", "dream", "real")


class Run:
    """What `rlwm.train` and `rlwm.load` return. Using it never changes the folder."""

    def __init__(
        self, path: str | Path, *, iteration: int | None = None, allow_plugins: bool = False
    ) -> None:
        self._folder = RunFolder(path)
        self.path = self._folder.path
        self.config = self._folder.config(allow_plugins=allow_plugins)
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
    def policy(self) -> "Policy":
        """Call it with each frame of a game to get an action, and `.reset()` it between games."""
        networks, config = self._networks, self.config.evaluation
        from rlwm.evaluation.policy import Policy

        return Policy(
            networks.model, networks.agent, networks.spec, config.temperature, config.seed
        )

    def evaluate(
        self,
        episodes: int | None = None,
        *,
        seed: int | None = None,
        temperature: float | None = None,
        agent: "str | Planner | Choose" = "policy",
        video: str | Path | None = None,
    ) -> Scores:
        """Play whole real games. What is left out comes from the run's `evaluation` settings.

        `agent` is "policy", "random", "planner", an `rlwm.Planner`, or a function from a batch of
        features to its actions. `video` names a .webm, .webp or .gif file for the first episode.
        """
        if agent == "planner":
            agent = Planner()
        if isinstance(agent, Planner):
            self._check_planner(agent, temperature)
        elif not callable(agent) and agent not in _AGENTS:
            raise InputError(f"agent {agent!r} is not known. {suggestion(str(agent), _AGENTS)}")
        given = {"episodes": episodes, "seed": seed, "temperature": temperature}
        chosen = {name: _checked(name, value) for name, value in given.items() if value is not None}
        video_path, networks = self._video_path(video), self._networks
        from rlwm.evaluation.episode_video import film_episode
        from rlwm.evaluation.episodes import Moves
        from rlwm.loop.evaluator import final_request, play, scores_of

        request = final_request(self.config)._replace(**chosen)
        moves: dict[int, Moves] = {}
        with _contestant(self.config, networks, agent, request.temperature) as contestant:
            numbers = range(request.episodes)
            played = play(self.config, contestant, request, numbers, moves.__setitem__)
        if video_path:
            film_episode(video_path, self.config.env, moves[0])
        scores = scores_of(played, self.config, self._checkpoint.position, request)
        if isinstance(agent, Planner):
            settings = agent.model_dump()
            return dataclasses.replace(scores, agent="planner", temperature=0.0, planner=settings)
        return dataclasses.replace(scores, agent="outside" if callable(agent) else agent)

    def inspect(
        self, *, horizon: int = 50, clips: int = 64, video: str | Path | None = None
    ) -> dict[str, Any]:
        """What `rlwm inspect --json` prints. `video` names a file for real | dream | difference."""
        self._require_model("inspect")
        horizon, clips = _checked("horizon", horizon), _checked("clips", clips)
        video_path, experience = self._video_path(video), self._experience
        from rlwm.loop.inspection import Inspector

        inspector = Inspector(self.config, self._networks, experience)
        result = inspector.inspect(horizon, clips, self._checkpoint.position)
        if video_path:
            inspector.film(video_path, horizon)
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
        from rlwm.loop.playing import play_in_window

        play_in_window(self.config, lambda: self._networks, view, video=path, fps=fps, seed=seed)

    def dream_env(self, num_envs: int, *, horizon: int | None = None) -> "DreamEnv":
        """The dream as a Gymnasium `VectorEnv`, whose observations are the model's features.

        Dreams start from the run's real experience, and are truncated after `horizon` steps:
        by default the run's `loop.dream_horizon`.
        """
        self._require_model("dream in")
        num_envs = _checked("num_envs", num_envs)
        steps = _checked("horizon", self.config.loop.dream_horizon if horizon is None else horizon)
        experience, model = self._experience, self._networks.model
        from rlwm.envs.simulated import SimulatedEnv
        from rlwm.loop.dream_env import DreamEnv

        anchors = experience.anchors(Part.TRAINING)
        if not len(anchors):
            raise InputError(f"{self.path} has no experience yet. Let its training run first.")
        dreams = SimulatedEnv(
            model,
            self._networks.spec,
            lambda rng: experience.windows(rng.choice(anchors, 1), 0),
            steps,
        )
        dtype = model.feature_spec.dtype.as_numpy_dtype
        has_pictures = self._networks.spec.observation_kind == "image"
        fps = self.config.env.steps_per_second if has_pictures else None
        return DreamEnv(dreams, num_envs, dtype, fps)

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
        self._require_images("film", "Leave out the video.")
        from rlwm.evaluation.video import checked_video_path

        return checked_video_path(Path(video).expanduser())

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

    @functools.cached_property
    def _networks(self) -> Networks:
        """On whatever device this machine has, which need not be the one that trained them."""
        arrays = self._checkpoint.arrays
        here = self.config.runtime
        if here.device == "gpu":
            here = here.model_copy(update={"device": "auto"})
        networks = build_networks(self.config.model_copy(update={"runtime": here}))
        networks.set_arrays(arrays)
        return networks

    @functools.cached_property
    def _experience(self) -> Replay:
        """As it was at the checkpoint."""
        pieces = self._folder.read_experience(self._checkpoint.position.shards)
        experience = build_replay(self.config, self._networks.model)
        experience.store.add(pieces)
        return experience


@contextlib.contextmanager
def _contestant(
    experiment: Experiment, networks: Networks, who: "str | Planner | Choose", temperature: float
) -> Iterator["Contestant"]:
    from rlwm.evaluation.episodes import Baseline, OutsideContestant, PolicyContestant
    from rlwm.evaluation.planning import PlannerContestant

    model, agent, spec = networks.model, networks.agent, networks.spec
    if isinstance(who, Planner):
        gamma = getattr(experiment.agent, "gamma", 1.0)
        planner = PlannerContestant(who, experiment.env, spec, model, agent, gamma)
        with contextlib.closing(planner):
            yield planner
    elif callable(who):
        yield OutsideContestant(model, agent, spec, who)
    elif who == "random":
        yield Baseline()
    else:
        yield PolicyContestant(model, agent, spec, temperature)


def _checked(name: str, value: Any) -> Any:
    whole, lowest = name not in ("temperature", "fps"), int(name not in ("temperature", "seed"))
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not is_number or not lowest <= value < math.inf:
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} of at least {lowest}, not {value!r}.")
    return int(value) if whole else float(value)
