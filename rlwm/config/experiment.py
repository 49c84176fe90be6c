"""The schema: every setting of one run. Those of envs, models and agents are in their packages."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveInt,
    SerializeAsAny,
    field_validator,
    model_validator,
)

from rlwm.agents.config import AgentConfig, PPOConfig, QLambdaConfig
from rlwm.core.registry import AGENTS, WORLD_MODELS, Registry, is_plugin
from rlwm.core.runtime import RuntimeConfig, device_in_use
from rlwm.core.settings import Settings
from rlwm.envs.config import EnvConfig
from rlwm.replay.store import ExperienceConfig
from rlwm.world_model.config import MODEL_FREE, BlobsConfig, ModelFreeConfig, WorldModelConfig
from rlwm.world_model.pixel.config import PixelConfig

DEFAULT_NAMES = {"world_model": "pixel", "agent": "ppo"}
# The settings that nothing reads in a run with no world model.
MODEL_ONLY = (
    *(("loop", f"model_{key}") for key in ("updates", "cpu_seconds", "update_multipliers")),
    *(("loop", f"dream_{key}") for key in ("rollouts", "batch_size", "horizon", "starts")),
    *(("loop", key) for key in ("dream_opening", "dream_rollout_multipliers", "compute")),
    *(("loop", key) for key in ("learn_every", "min_share_before_rewards")),
    *(("evaluation", key) for key in ("model_clips", "final_model_clips", "dream_video")),
    *(("cluster", key) for key in ("dreamers", "dreamer_gpus", "model_replicas")),
    *(("agent", key) for key in ("dream_steps_per_update", "lookahead_steps", "lookahead_weight")),
)
Multiplier = Annotated[float, Field(ge=0, le=1e6)]


class ExplorationConfig(Settings):
    """Random play in the real game. A random action is held for a random number of steps."""

    random_steps: NonNegativeInt = 0
    """If above 0, the first iteration plays at random, and for at least this many real steps."""
    min_rewards: NonNegativeInt = 0
    """Any iteration that begins with fewer rewarded steps in the experience plays at random."""
    epsilon: float = Field(default=0.0, ge=0, le=1)
    """Later, the chance at each step that a random action takes over from the policy."""
    max_hold: PositiveInt = 1
    """The longest hold. A hold of n steps is drawn with a chance proportional to 1 / n^2."""


class LoopConfig(Settings):
    """How much of each kind of work the loop does. A step is one agent action in one env."""

    real_steps: int = Field(default=100_000, ge=0, le=10**10)
    """The budget of real steps for training. Never exceeded; raise it to extend a run."""
    real_steps_per_iteration: PositiveInt = 6400
    """Real steps in an iteration, rounded up to a step of every env."""
    learn_every: PositiveInt | None = None
    """Real steps between turns of fitting and dreaming, which share an iteration's amounts evenly.
    With null there is one turn, at the iteration's end."""
    real_rollout_steps: PositiveInt | None = None
    """The agent also learns from the real game after this many steps per env; null never does."""
    model_updates: int = Field(default=1000, ge=0, le=10**10)
    """World-model updates per iteration."""
    model_cpu_seconds: float | None = Field(default=None, gt=0, le=1e8)
    """Fit for this much CPU time per iteration, in place of `model_updates`. It lets unlike models
    be compared, but such a run does not repeat exactly."""
    dream_rollouts: int = Field(default=100, ge=0, le=10**10)
    """Batches of dreams that the agent learns from per iteration."""
    dream_batch_size: int = Field(default=16, ge=1, le=10**6)
    """Dreams in a batch."""
    dream_horizon: int = Field(default=50, ge=1, le=10**5)
    """Steps in a dream."""
    dream_starts: Literal["all", "latest"] = "all"
    """Dreams start from real frames of all iterations, or of the latest only."""
    dream_opening: bool = False
    """One dream in each batch starts at the beginning of a game."""
    min_share_before_rewards: float = Field(default=0.0, ge=0, lt=1)
    """Frames at most `dream_horizon` steps before a reward make up at least this share of what the
    model is fitted on, and of the dreams' starts. Otherwise very rare rewards may go unlearned."""
    model_update_multipliers: dict[int, Multiplier] = Field(default_factory=dict)
    """Scales the fitting in single iterations, counted from 1; -1 is the last."""
    dream_rollout_multipliers: dict[int, Multiplier] = Field(default_factory=dict)
    """Scales `dream_rollouts` in the same way."""
    compute: float = Field(default=1.0, gt=0, le=1e6)
    """Scales all model updates and dreams, and the `replay_ratio` of `q_lambda`: 2 spends twice
    the compute on the same real steps."""
    exploration: ExplorationConfig = ExplorationConfig()

    @field_validator("model_update_multipliers", "dream_rollout_multipliers")
    @classmethod
    def _counted_from_one(cls, multipliers: dict[int, float]) -> dict[int, float]:
        if 0 in multipliers:
            raise ValueError("there is no iteration 0: the first is 1 and the last is -1.")
        return multipliers


class PerceptionConfig(Settings):
    """How frames become observations. No gradient reaches it."""

    name: Literal["frames", "blobs"] = "frames"
    """`frames` go to the world model as they are or, with none, to the agent as a stack. `blobs`
    are the areas of one colour with their motion, and need `world_model.name: blobs` or `none`."""


class EvaluationConfig(Settings):
    """Scoring on the real game. These steps never feed training or count against the budget."""

    episodes: PositiveInt = 30
    """Whole games played by the final agent; also the default of `rlwm evaluate`."""
    temperature: NonNegativeFloat = 0.5
    """1 samples the policy as it trains; 0 always takes its best action."""
    seed: NonNegativeInt = 0
    """Decides each episode's start and sampling, together with the run's seed."""
    num_envs: int = Field(default=16, ge=1, le=16)
    """Episodes played side by side. Scores do not depend on it."""
    every: NonNegativeInt = 0
    """Also score the agent after every this many iterations; 0 never does."""
    interim_episodes: PositiveInt = 8
    """Episodes in each of those interim scores."""
    interim_max_frames: PositiveInt = 4000
    """Interim episodes are cut off after this many frames."""
    model_clips: NonNegativeInt = 16
    """Held-out clips dreamed at each iteration for the `inspect/` metrics; 0 logs none."""
    final_model_clips: NonNegativeInt = 0
    """End the run with all that `rlwm inspect` measures, on this many clips; 0 does not."""
    dream_video: bool = False
    """End the run by writing dream.webp: the real game beside the model's dream of it."""


class ClusterConfig(Settings):
    """Ray actors and devices. These may change when a run resumes. With no actors, no Ray."""

    collectors: int = Field(default=0, ge=0, le=1024)
    """Actors that share out the `env.num_envs` real games; 0 plays them in the learner."""
    evaluators: int = Field(default=0, ge=0, le=1024)
    """Actors that score the agent while training goes on; 0 scores it in the learner."""
    dreamers: int = Field(default=0, ge=0, le=1024)
    """Actors that each hold the world model and dream for the learner; 0 dreams in the learner."""
    model_replicas: int = Field(default=1, ge=1, le=64)
    """GPUs of the learner's node that share each world-model batch. This needs no Ray."""
    actor_cpus: float = Field(default=0.5, ge=0.01)
    """CPUs reserved for each actor; rounded up, its threads. Actors take turns, hence a half."""
    dreamer_gpus: NonNegativeFloat | None = None
    """GPUs reserved for each dreamer, such as 1 or 0.25; null is 1 if the run uses GPUs."""
    learner_gpus: NonNegativeFloat | None = None
    """GPUs reserved for the learner on a cluster; null is `model_replicas` if the run uses GPUs."""
    retries: NonNegativeInt = 3
    """How often a run on a cluster, or an actor, starts again after losing its process or node."""
    wait_seconds: NonNegativeFloat = 0.0
    """How long an autoscaler may take to add the CPUs and GPUs that the cluster lacks."""

    @field_validator("dreamer_gpus", "learner_gpus")
    @classmethod
    def _whole_or_part_of_one(cls, gpus: float | None) -> float | None:
        if gpus and (gpus < 0.01 or (gpus > 1 and not gpus.is_integer())):
            raise ValueError(f"expected whole GPUs or 0.01 to 1 of one GPU, got {gpus}.")
        return gpus

    @field_validator("actor_cpus")
    @classmethod
    def _whole_above_one(cls, cpus: float) -> float:
        if cpus > 1 and not cpus.is_integer():
            raise ValueError(f"expected whole CPUs or a part of one CPU, got {cpus}.")
        return cpus

    @property
    def actors(self) -> int:
        return self.collectors + self.evaluators + self.dreamers

    @property
    def actor_threads(self) -> int:
        return math.ceil(self.actor_cpus)


class OfflineConfig(Settings):
    """Work on another run's experience or model. Such a run takes no real training steps."""

    experience: str | None = None
    """A run folder whose experience is used in place of collecting any."""
    model: str | None = None
    """A run folder whose world model is used as it is. Its experience supplies the starts."""
    iterations: int = Field(default=1, ge=1, le=10**9)
    """Rounds of model fitting and dreaming; raise it to extend a run."""

    @property
    def source(self) -> str | None:
        """The run folder that the experience comes from, if this run is offline."""
        return self.experience or self.model


class CheckpointConfig(Settings):
    """A checkpoint is written after every iteration, and inside long ones."""

    every_seconds: NonNegativeFloat = 300.0
    """Time between checkpoints inside an iteration."""
    keep_latest: int = Field(default=2, ge=2)
    """The newest checkpoints that are kept, so that a damaged one has a fallback."""
    keep_iterations: NonNegativeInt | None = None
    """The newest end-of-iteration checkpoints kept for `evaluate --iteration`; null keeps all."""


class Experiment(Settings):
    """One run."""

    seed: int = Field(default=0, ge=0, lt=2**63)
    """Decides every random draw of the run."""
    env: EnvConfig
    loop: LoopConfig = LoopConfig()
    experience: ExperienceConfig = ExperienceConfig()
    perception: PerceptionConfig = PerceptionConfig()
    world_model: SerializeAsAny[WorldModelConfig] = Field(default={}, validate_default=True)
    agent: SerializeAsAny[AgentConfig] = Field(default={}, validate_default=True)
    evaluation: EvaluationConfig = EvaluationConfig()
    offline: OfflineConfig = OfflineConfig()
    checkpoint: CheckpointConfig = CheckpointConfig()
    runtime: RuntimeConfig = RuntimeConfig()
    cluster: ClusterConfig = ClusterConfig()

    @property
    def plugins(self) -> list[str]:
        """The code from outside rlwm that it names."""
        return plugins_named(self.model_dump())

    def on_this_machine(self) -> Self:
        """For opening a run or sizing it, on whatever device is here."""
        device = "auto" if self.runtime.device == "gpu" else self.runtime.device
        runtime = self.runtime.model_copy(update={"device": device_in_use() or device})
        cluster = self.cluster.model_copy(update={"model_replicas": 1})
        return self.model_copy(update={"runtime": runtime, "cluster": cluster})

    @property
    def encoder_use(self) -> str:
        """Whether the agent has its `own` encoder, or the model's: `frozen` or `shared`."""
        return self.agent.encoder if isinstance(self.agent, PPOConfig) else "own"

    @field_validator("world_model", mode="before")
    @classmethod
    def _named_world_model(cls, section: Any) -> Any:
        return _component(WORLD_MODELS, DEFAULT_NAMES["world_model"], section)

    @field_validator("agent", mode="before")
    @classmethod
    def _named_agent(cls, section: Any) -> Any:
        return _component(AGENTS, DEFAULT_NAMES["agent"], section)

    @model_validator(mode="after")
    def _budget_fits_envs(self) -> Self:
        for key in ("real_steps", "real_steps_per_iteration"):
            steps = getattr(self.loop, key)
            if self.offline.source is None and steps < self.env.num_envs:
                raise ValueError(
                    f"loop.{key}={steps} is less than one step for each of "
                    f"env.num_envs={self.env.num_envs}. Raise the first or lower the second."
                )
        return self

    @model_validator(mode="after")
    def _enough_work_to_share_out(self) -> Self:
        batch_size = self.world_model.training.batch_size
        for key, work_key, work in (
            ("collectors", "env.num_envs", self.env.num_envs),
            ("dreamers", "loop.dream_batch_size", self.loop.dream_batch_size),
            ("model_replicas", "world_model.training.batch_size", batch_size),
        ):
            if (count := getattr(self.cluster, key)) > work:
                raise ValueError(
                    f"cluster.{key}={count} cannot share out {work_key}={work}. "
                    "Lower the first or raise the second."
                )
        return self

    @model_validator(mode="after")
    def _model_can_dream_the_rewards(self) -> Self:
        if self.env.rewards != "clipped" and self.world_model.reward_bounds == (-1, 1):
            raise ValueError(
                f"env.rewards is {self.env.rewards}, but this world model's reward values are for "
                "clipped ones. Widen them, such as world_model.reward_values=[-100,-1,0,1,10,100]."
            )
        return self

    @model_validator(mode="after")
    def _schedule_has_a_loss_to_watch(self) -> Self:
        watches = self.world_model.training.schedule.watches_held_out_loss
        if watches and not self.experience.held_out_share:
            raise ValueError(
                "stall_decay in world_model.training.schedule.factors watches the held-out loss, "
                "but experience.held_out_share is 0. Raise it, or remove the factor."
            )
        return self

    @model_validator(mode="after")
    def _model_has_an_encoder_to_lend(self) -> Self:
        if self.encoder_use != "own" and not isinstance(self.world_model, PixelConfig):
            raise ValueError(
                f"agent.encoder={self.encoder_use} needs world_model.name=pixel, the model that "
                "has an encoder to lend. Use that, or agent.encoder=own."
            )
        return self

    @model_validator(mode="after")
    def _xla_can_compile_the_model(self) -> Self:
        model = self.world_model
        if self.runtime.xla and isinstance(model, PixelConfig) and model.follower.units:
            raise ValueError(
                "XLA cannot compile the pixel model's follower, whose work varies in size. "
                "Set runtime.xla=false, or world_model.follower.units=0."
            )
        return self

    @model_validator(mode="after")
    def _perception_suits_model_and_agent(self) -> Self:
        blobs = self.perception.name == "blobs"
        if isinstance(self.agent, QLambdaConfig) and not blobs:
            raise ValueError(
                "agent.name=q_lambda learns from blobs. Set perception.name=blobs and "
                "world_model.name=none, or start from the experiment atari100k_model_free."
            )
        if isinstance(self.world_model, BlobsConfig):
            if not blobs:
                raise ValueError("world_model.name=blobs moves blobs. Set perception.name=blobs.")
        elif blobs and self.world_model.name != MODEL_FREE:
            raise ValueError(
                f"world_model.name={self.world_model.name} takes frames, not blobs. "
                "Set world_model.name=blobs or none, or perception.name=frames. "
                "atari100k_objects is a preset with frames."
            )
        elif blobs and self.world_model != ModelFreeConfig():
            raise ValueError(
                "world_model.context stacks frames, but blobs carry their own motion. Remove it."
            )
        return self

    @model_validator(mode="after")
    def _agent_has_something_to_learn_from(self) -> Self:
        if self.world_model.name != MODEL_FREE:
            return self
        if self.offline.source is not None:
            raise ValueError("offline work needs a world model, but world_model.name is none.")
        for section, key in MODEL_ONLY:
            settings = dict(self)[section]
            if settings.model_dump(exclude_defaults=True).get(key):  # 0 asks for nothing.
                raise ValueError(
                    f"{section}.{key} is for a world model, but world_model.name is none. Remove "
                    "it. With no model, loop.real_rollout_steps says how often the agent learns."
                )
        if self.loop.real_rollout_steps is None:
            raise ValueError(
                "with world_model.name=none the agent can only learn from the real game. "
                "Set loop.real_rollout_steps, for example to 128."
            )
        return self


def plugins_named(settings: dict[str, Any]) -> list[str]:
    """The `module:Name`s among settings that need not have been checked."""
    keys = (("world_model", "name"), ("agent", "name"), ("env", "id"))
    sections = [(settings.get(section), key) for section, key in keys]
    names = [str(section.get(key)) for section, key in sections if isinstance(section, dict)]
    env = settings.get("env")
    wrappers = env.get("wrappers") if isinstance(env, dict) else None
    if isinstance(wrappers, list | tuple):
        names += [str(each.get("name") if isinstance(each, dict) else each) for each in wrappers]
    return [name for name in names if is_plugin(name)]


def _component(registry: Registry, default_name: str, section: Any) -> Any:
    if not isinstance(section, dict):
        return section
    section = {"name": default_name, **section}
    return registry.config_class(str(section["name"])).model_validate(section)
