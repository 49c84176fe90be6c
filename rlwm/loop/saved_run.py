"""A run folder, opened for use."""

import functools
import math
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rlwm.core.errors import InputError, suggestion
from rlwm.evaluation.scores import Scores
from rlwm.experience.split import Part
from rlwm.experience.windows import WindowSource
from rlwm.loop.build import Networks, build_experience, build_networks
from rlwm.loop.checkpoints import Checkpoint
from rlwm.loop.run_folder import RunFolder
from rlwm.world_model.config import MODEL_FREE

if TYPE_CHECKING:
    from rlwm.evaluation.episodes import Choose, Contestant
    from rlwm.evaluation.policy import Policy
    from rlwm.loop.dream_env import DreamEnv

_AGENTS = ("policy", "random")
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
        agent: "str | Choose" = "policy",
        video: str | Path | None = None,
    ) -> Scores:
        """Play whole real games. What is left out comes from the run's `evaluation` settings.

        `agent` is "policy", "random", or a function from a batch of features to its actions.
        `video` names a .webm, .webp or .gif file for the first episode.
        """
        if not callable(agent) and agent not in _AGENTS:
            raise InputError(f"agent {agent!r} is not known. {suggestion(str(agent), _AGENTS)}")
        given = {"episodes": episodes, "seed": seed, "temperature": temperature}
        chosen = {name: _checked(name, value) for name, value in given.items() if value is not None}
        video_path = _video_path(video)
        networks = self._networks
        from rlwm.evaluation.episode_video import film_episode
        from rlwm.evaluation.episodes import Moves
        from rlwm.loop.evaluator import final_request, play, scores_of

        request = final_request(self.config)._replace(**chosen)
        contestant = _contestant(networks, agent, request.temperature)
        moves: dict[int, Moves] = {}
        played = play(self.config, contestant, request, range(request.episodes), moves.__setitem__)
        if video_path:
            film_episode(video_path, self.config.env, moves[0])
        name = "outside" if callable(agent) else agent
        return scores_of(played, self.config, self._checkpoint.position, request, name)

    def inspect(
        self, *, horizon: int = 50, clips: int = 64, video: str | Path | None = None
    ) -> dict[str, Any]:
        """What `rlwm inspect --json` prints. `video` names a file for real | dream | difference."""
        self._require_model("inspect")
        horizon, clips = _checked("horizon", horizon), _checked("clips", clips)
        video_path, experience = _video_path(video), self._experience
        from rlwm.loop.inspection import Inspector

        inspector = Inspector(self.config, self._networks, experience)
        result = inspector.inspect(horizon, clips)
        if video_path:
            inspector.film(video_path, horizon)
        iteration = self._checkpoint.position.iteration
        return {"game": self.config.env.label, "iteration": iteration, **result}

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
        if view != "real":
            self._require_model("play in", " The real game is open to you with --view real.")
        fps = self.config.env.steps_per_second if fps is None else _checked("fps", fps)
        seed, path = _checked("seed", seed), _video_path(video)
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
        return DreamEnv(dreams, num_envs, dtype, self.config.env.steps_per_second)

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
    def _experience(self) -> WindowSource:
        """As it was at the checkpoint."""
        pieces = self._folder.read_experience(self._checkpoint.position.shards)
        experience = build_experience(self.config, self._networks.model)
        experience.store.add(pieces)
        return experience


def _contestant(networks: Networks, agent: "str | Choose", temperature: float) -> "Contestant":
    from rlwm.evaluation.episodes import Baseline, OutsideContestant, PolicyContestant

    if callable(agent):
        return OutsideContestant(networks.model, networks.agent, networks.spec, agent)
    if agent == "random":
        return Baseline()
    return PolicyContestant(networks.model, networks.agent, temperature)


def _video_path(video: str | Path | None) -> Path | None:
    if video is None:
        return None
    from rlwm.evaluation.video import checked_video_path

    return checked_video_path(Path(video).expanduser())


def _checked(name: str, value: Any) -> Any:
    whole, lowest = name not in ("temperature", "fps"), int(name not in ("temperature", "seed"))
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not is_number or not lowest <= value < math.inf:
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} of at least {lowest}, not {value!r}.")
    return int(value) if whole else float(value)
