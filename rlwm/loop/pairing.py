"""Whether an experiment's env, world model and agent fit together. Free of TensorFlow."""

from collections.abc import Callable
from typing import Any

from rlwm.core.errors import InputError
from rlwm.core.registry import AGENTS, WORLD_MODELS, Registry, is_plugin
from rlwm.core.types import EnvSpec
from rlwm.envs.make import env_spec
from rlwm.loop.config import Experiment


def checked_spec(experiment: Experiment) -> EnvSpec:
    """The env's spec. Raises, saying what would work, if the rest cannot be trained on it."""
    spec = env_spec(experiment.env)

    def unmet(config: Any) -> dict[str, str]:
        """What the env has and a component cannot take, by the attribute that says so."""
        kinds = {"observation_kinds": spec.observation_kind, "action_kinds": spec.action_kind}
        return {
            attribute: kind
            for attribute, kind in kinds.items()
            if kind not in getattr(config, attribute, [kind])
        }

    for section, registry in (("world_model", WORLD_MODELS), ("agent", AGENTS)):
        config = getattr(experiment, section)
        for attribute, kind in unmet(config).items():
            what = f"{kind} {attribute.removesuffix('_kinds')}s"
            own = f" If your class can, list {kind!r} in its Config.{attribute}."
            raise InputError(
                f"{experiment.env.label} has {what}, which {section}.name={config.name} cannot "
                f"take. Use {_alternatives(section, registry, unmet)}."
                + own
                * is_plugin(config.name)
            )
        config.check(spec)
    if experiment.evaluation.dream_video and spec.observation_kind != "image":
        raise InputError(
            f"{experiment.env.label} observes vectors, so there is no picture to film. "
            "Set evaluation.dream_video=false."
        )
    return spec


def _alternatives(section: str, registry: Registry, unmet: Callable[[Any], object]) -> str:
    fitting = [name for name in registry.entries if not unmet(registry.config_class(name))]
    return " or ".join(f"{section}.name={name}" for name in fitting)
