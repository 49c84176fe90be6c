"""A run folder, opened for use."""

import functools
import math
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlwm.core.errors import InputError, suggestion
from rlwm.evaluation.scores import Scores
from rlwm.experience.shards import read_shard, shard_path
from rlwm.experience.windows import WindowSource
from rlwm.loop.build import Networks, build_experience, build_networks
from rlwm.loop.checkpoints import Checkpoint
from rlwm.loop.run_folder import RunFolder

if TYPE_CHECKING:
    from rlwm.evaluation.policy import Policy

_AGENTS = ("policy", "random")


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
        agent: str = "policy",
    ) -> Scores:
        """Play whole real games. What is left out comes from the run's `evaluation` settings."""
        if agent not in _AGENTS:
            raise InputError(f"agent {agent!r} is not known. {suggestion(agent, _AGENTS)}")
        given = {"episodes": episodes, "seed": seed, "temperature": temperature}
        chosen = {name: _checked(name, value) for name, value in given.items() if value is not None}
        networks = self._networks
        from rlwm.evaluation.episodes import Baseline, PolicyContestant
        from rlwm.loop.evaluator import final_request, play, scores_of

        request = final_request(self.config)._replace(**chosen)
        policy = PolicyContestant(networks.model, networks.agent, request.temperature)
        contestant = policy if agent == "policy" else Baseline()
        played = play(self.config, contestant, request, range(request.episodes))
        return scores_of(played, self.config, self._checkpoint.position, request, agent)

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
        numbers = range(1, self._checkpoint.position.shards + 1)
        shards = [read_shard(shard_path(self._folder.experience_path, n)) for n in numbers]
        experience = build_experience(self.config, self._networks.model)
        for pieces in shards:
            experience.store.add(pieces)
        return experience


def _checked(name: str, value: Any) -> Any:
    whole, lowest = name != "temperature", int(name == "episodes")
    is_number = isinstance(value, Integral if whole else Real) and not isinstance(value, bool)
    if not is_number or not lowest <= value < math.inf:
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{name} must be {kind} of at least {lowest}, not {value!r}.")
    return int(value) if whole else float(value)
