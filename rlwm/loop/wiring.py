"""Builds the networks, the trainer and the replay of an experiment. TensorFlow starts here."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from rlwm.agents.config import AgentConfig, QLambdaConfig
from rlwm.config.experiment import Experiment
from rlwm.config.pairing import checked_spec
from rlwm.core import runtime
from rlwm.core.errors import InputError
from rlwm.core.protocols import Agent, Observer, RunsOnHost, UsesModel, WorldModel
from rlwm.core.registry import AGENTS, WORLD_MODELS, is_plugin
from rlwm.core.seeds import integer_seed
from rlwm.core.types import Arrays, EnvSpec, group, nest
from rlwm.replay.replay import FrameReplay, Replay, Signals
from rlwm.replay.store import Store
from rlwm.runs.checkpoints import Checkpoint
from rlwm.world_model.config import MODEL_FREE, ModelFreeConfig


@dataclass(frozen=True)
class SharedEncoder:
    """One set of weights in two layers, which take turns to hold the newest.

    The agent works on its own copy, so its updates never disturb the dream that it learns in.
    """

    of_model: Any
    of_agent: Any

    def pass_to_agent(self) -> None:
        self.of_agent.set_weights(self.of_model.get_weights())

    def pass_to_model(self) -> None:
        """A frozen copy has nothing new to pass."""
        if self.of_agent.trainable:
            self.of_model.set_weights(self.of_agent.get_weights())


if TYPE_CHECKING:
    from rlwm.world_model.trainer import Trainer


@dataclass(frozen=True)
class Networks:
    """A model and the agent that reads its features. They are saved and sent as a pair."""

    spec: EnvSpec
    device: str
    model: Any  # A WorldModel or, in model-free training, only an Observer.
    agent: Agent
    encoder: SharedEncoder | None = None

    def get_arrays(self) -> Arrays:
        return nest(model=self.model.get_arrays(), agent=self.agent.get_arrays())

    def restore(self, checkpoint: Checkpoint) -> None:
        checkpoint.restore(model=self.model, agent=self.agent)

    def set_arrays(self, arrays: Arrays) -> None:
        self.model.set_arrays(group(arrays, "model"))
        self.agent.set_arrays(group(arrays, "agent"))


def build_networks(experiment: Experiment) -> Networks:
    spec = checked_spec(experiment)
    device = runtime.start(experiment.runtime, replicas=experiment.cluster.model_replicas)
    agent_class = AGENTS.implementation(experiment.agent.name)
    build_model = _model_builder(experiment)
    with _layers_numbered_afresh():
        with _initial_weights_from(integer_seed(experiment.seed, "model")):
            model = build_model(spec)
        with _initial_weights_from(integer_seed(experiment.seed, "agent")):
            encoder = _shared_encoder(experiment, model, spec)
            lent = {} if encoder is None else {"encoder": encoder.of_agent}
            agent = agent_class(_agent_config(experiment), spec, model.feature_spec, **lent)
            if isinstance(agent, UsesModel) and experiment.world_model.name != MODEL_FREE:
                agent.open_model(model)
    _check_agent(experiment, agent, spec, model)
    return Networks(spec, device, model, agent, encoder)


def _agent_config(experiment: Experiment) -> AgentConfig:
    """The other agents learn in dreams, which the schedule scales."""
    config = experiment.agent
    if not isinstance(config, QLambdaConfig):
        return config
    return config.model_copy(update={"replay_ratio": config.replay_ratio * experiment.loop.compute})


def build_trainer(experiment: Experiment, model: WorldModel) -> "Trainer":
    import tensorflow as tf

    from rlwm.world_model.trainer import ParallelTrainer, Trainer

    training, replicas = experiment.world_model.training, experiment.cluster.model_replicas
    if replicas == 1:
        return Trainer(model, training)
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) < replicas:
        raise InputError(
            f"cluster.model_replicas={replicas}, but TensorFlow has only "
            f"{', '.join(device.name for device in devices)} in this process. Lower it."
        )
    return ParallelTrainer(model, training, [device.name for device in devices[:replicas]])


def build_replay(experiment: Experiment, observer: Observer) -> Replay:
    """An empty store, seen through `observer`."""
    signals = Signals(experiment.env.rewards, experiment.env.life_loss_ends_episode)
    plain = experiment.world_model.name == MODEL_FREE and experiment.perception.name == "frames"
    return (FrameReplay if plain else Replay)(Store(experiment.experience), observer, signals)


def _model_builder(experiment: Experiment) -> Callable[[EnvSpec], Any]:
    """With no world model, perception stands in its place."""
    from rlwm.perception.blobs import Blobs
    from rlwm.perception.frame_stack import FrameStack

    config = experiment.world_model
    if isinstance(config, ModelFreeConfig):
        blobs = experiment.perception.name == "blobs"
        return Blobs if blobs else functools.partial(FrameStack, config.context)
    return functools.partial(WORLD_MODELS.implementation(config.name), config)


def _check_agent(experiment: Experiment, agent: Agent, spec: EnvSpec, model: Any) -> None:
    from rlwm.agents.player import check_compiles

    name = experiment.agent.name
    if not isinstance(agent, RunsOnHost):
        if is_plugin(name):
            check_compiles(agent, name, spec, model.feature_spec)
    elif experiment.world_model.name != MODEL_FREE and experiment.loop.dream_rollouts:
        raise InputError(
            f"agent.name={name} runs on the host, so it cannot learn in a compiled dream. "
            "Set loop.real_rollout_steps, with world_model.name=none or loop.dream_rollouts=0."
        )


def _shared_encoder(experiment: Experiment, model: Any, spec: EnvSpec) -> SharedEncoder | None:
    if experiment.encoder_use == "own":
        return None
    copy = type(model)(experiment.world_model, spec).encoder()
    copy.trainable = experiment.encoder_use == "shared"
    encoder = SharedEncoder(model.encoder(), copy)
    encoder.pass_to_agent()
    return encoder


@contextlib.contextmanager
def _initial_weights_from(seed: int) -> Iterator[None]:
    """Keras initialisers draw from the global generators, which belong to our caller."""
    import keras

    python_state, numpy_state = random.getstate(), np.random.get_state()
    keras.utils.set_random_seed(seed)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@contextlib.contextmanager
def _layers_numbered_afresh() -> Iterator[None]:
    """TensorFlow sums gradients in the order of their names, where dense_10 precedes dense_9.

    So a run's last bits would depend on how many layers its process had built before.
    """
    from keras.src.backend.common import global_state

    counters = "object_name_uids"
    callers = global_state.get_global_attribute(counters)
    global_state.set_global_attribute(counters, None)
    try:
        yield
    finally:
        global_state.set_global_attribute(counters, callers)
