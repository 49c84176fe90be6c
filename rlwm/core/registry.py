"""Names of world models and agents, resolved to classes only when they are needed."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

from rlwm.core.errors import InputError, suggestion
from rlwm.core.runtime import prepare_for_import
from rlwm.core.settings import ComponentConfig


class Entry(NamedTuple):
    """A built-in component. Its settings have their own path, which is free of TensorFlow."""

    implementation: str
    config: str
    summary: str


@dataclass(frozen=True)
class Registry:
    kind: str
    config_base: str
    entries: dict[str, Entry]

    def implementation(self, name: str) -> Any:
        return import_object(name if is_plugin(name) else self._entry(name).implementation)

    def config_class(self, name: str) -> type[ComponentConfig]:
        """A plug-in's settings are its `Config` attribute, if it has one."""
        if not is_plugin(name):
            return import_object(self._entry(name).config)
        prepare_for_import()
        base = import_object(self.config_base)
        found = getattr(import_object(name), "Config", base)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise InputError(f"{name}.Config must subclass rlwm.{base.__name__}.")
        return found

    def _entry(self, name: str) -> Entry:
        if name not in self.entries:
            raise InputError(
                f"{name!r} is not a known {self.kind}. {suggestion(name, self.entries)} "
                "Name your own class as package.module:Class."
            )
        return self.entries[name]


def is_plugin(name: str) -> bool:
    """Whether using this name imports code from outside rlwm."""
    return ":" in name


def import_object(path: str) -> Any:
    """The object named by `package.module:attribute`."""
    module_name, _, attribute = path.partition(":")
    try:
        module = import_module(module_name)
    except (ImportError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot import {module_name!r} ({error}). Install it, or put its folder on PYTHONPATH."
        ) from error
    if not hasattr(module, attribute):
        public = [name for name in vars(module) if not name.startswith("_")]
        raise InputError(f"{module_name} has no {attribute!r}. {suggestion(attribute, public)}")
    return getattr(module, attribute)


WORLD_MODELS = Registry(
    "world model",
    "rlwm.world_model.config:WorldModelConfig",
    {
        "objects": Entry(
            "rlwm.world_model.objects.model:ObjectModel",
            "rlwm.world_model.objects.config:ObjectsConfig",
            "Finds the sprites and learns how they move; minutes on one CPU core",
        ),
        "pixel": Entry(
            "rlwm.world_model.pixel.model:PixelModel",
            "rlwm.world_model.pixel.config:PixelConfig",
            "SimPLe's next-frame predictor, deterministic or with a discrete latent",
        ),
        "transformer": Entry(
            "rlwm.world_model.transformer.model:TransformerModel",
            "rlwm.world_model.transformer.config:TransformerConfig",
            "A causal transformer over the codes of a frame's patches",
        ),
        "flow": Entry(
            "rlwm.world_model.flow.model:FlowModel",
            "rlwm.world_model.flow.config:FlowConfig",
            "VideoFlow: an invertible map of frames, which gives their likelihood",
        ),
        "sv2p": Entry(
            "rlwm.world_model.sv2p.model:SV2PModel",
            "rlwm.world_model.sv2p.config:SV2PConfig",
            "SV2P: convolutional LSTMs that move the last frame's pixels, with a normal latent",
        ),
        "diffusion": Entry(
            "rlwm.world_model.diffusion.model:DiffusionModel",
            "rlwm.world_model.diffusion.config:DiffusionConfig",
            "DIAMOND: a U-Net that draws the next frame out of noise in a few steps",
        ),
        "rssm": Entry(
            "rlwm.world_model.rssm.model:RSSM",
            "rlwm.world_model.rssm.config:RSSMConfig",
            "DreamerV3's recurrent state-space model, for images and vectors",
        ),
        "blobs": Entry(
            "rlwm.world_model.blobs.model:BlobModel",
            "rlwm.world_model.config:BlobsConfig",
            "How each colour blob moves, on any kind of screen; for q_lambda to look ahead in",
        ),
        "vector": Entry(
            "rlwm.world_model.vector:VectorModel",
            "rlwm.world_model.config:VectorConfig",
            "A small network for envs that observe a vector, such as CartPole",
        ),
        "none": Entry(
            "rlwm.perception.frame_stack:FrameStack",
            "rlwm.world_model.config:ModelFreeConfig",
            "No model: the agent learns from the real game alone",
        ),
    },
)

AGENTS = Registry(
    "agent",
    "rlwm.agents.config:AgentConfig",
    {
        "ppo": Entry(
            "rlwm.agents.ppo:PPO",
            "rlwm.agents.config:PPOConfig",
            "Proximal policy optimisation, in the dream and on real data",
        ),
        "dreamer": Entry(
            "rlwm.agents.dreamer:Dreamer",
            "rlwm.agents.config:DreamerConfig",
            "DreamerV3's actor and critic, for the dream of the rssm",
        ),
        "dqn": Entry(
            "rlwm.agents.dqn:DQN",
            "rlwm.agents.config:DQNConfig",
            "Deep Q-learning from a replay, with each part of Rainbow as an option",
        ),
        "rainbow": Entry(
            "rlwm.agents.dqn:DQN",
            "rlwm.agents.config:RainbowConfig",
            "DQN with all of them: double, dueling, n-step, prioritised, distributional",
        ),
        "q_lambda": Entry(
            "rlwm.agents.q_lambda.agent:QLambda",
            "rlwm.agents.config:QLambdaConfig",
            "Q(lambda) on tile-coded blobs, from the real replay; minutes on one CPU core",
        ),
        "dopamine_dqn": Entry(
            "rlwm.agents.dopamine:DopamineDQN",
            "rlwm.agents.config:DopamineDQNConfig",
            "Dopamine's DQN; needs the `dopamine` extra",
        ),
        "dopamine_rainbow": Entry(
            "rlwm.agents.dopamine:DopamineRainbow",
            "rlwm.agents.config:DopamineRainbowConfig",
            "Dopamine's Rainbow; needs the `dopamine` extra",
        ),
    },
)
