"""How an agent is scored."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from rlwm.core.settings import Settings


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


class Planner(Settings):
    """Monte Carlo search before every real step. Pass one to `Run.evaluate` as the agent."""

    simulator: Literal["model", "emulator"] = "model"
    """Where rollouts are played: in the world model, or in copies of the real game."""
    rollouts: PositiveInt = 8
    """Rollouts after each possible action."""
    horizon: PositiveInt = 8
    """Steps in a rollout, the first action included."""
    rollout_policy: Literal["policy", "random"] = "policy"
    """Who plays the other steps. The trained policy also values what lies past the horizon."""
    uct_weight: NonNegativeFloat = 1.0
    """The weight of the bonus for the actions that the rollout policy favours."""
