"""All measurements of a model on held-out experience, as one record."""

from dataclasses import asdict, dataclass
from typing import Any

from rlwm.core import progress
from rlwm.core.types import EnvSpec, Metrics
from rlwm.evaluation.diagnostics.actions import ActionDependence, action_dependence
from rlwm.evaluation.diagnostics.clips import Clips
from rlwm.evaluation.diagnostics.open_loop import FrameErrors, average, replay
from rlwm.evaluation.diagnostics.outcomes import (
    CumulativeReward,
    Outcomes,
    cumulative_reward,
    predict_outcomes,
)
from rlwm.evaluation.diagnostics.probe import Probe
from rlwm.evaluation.diagnostics.returns import PolicyReturns
from rlwm.evaluation.diagnostics.vectors import VectorErrors, replay_vectors

# Rewards are rare, and judging them needs no frame to be drawn.
_OUTCOME_CLIPS_PER_CLIP = 4
_LOGGED_CURVES = (
    "moving_pixel_error",
    "observation_error",
    "copy_last_error",
    "objects_in_place",
    "psnr",
)


@dataclass(frozen=True)
class Diagnosis:
    rewarded_steps: int
    """In all of the experience."""
    frames: FrameErrors | VectorErrors
    outcomes: Outcomes
    cumulative_reward: list[CumulativeReward]
    """At a quarter of the horizon and at all of it, as SimPLe measures it."""
    action_dependence: ActionDependence | None
    policy_returns: PolicyReturns | None = None

    def to_dict(self) -> dict[str, Any]:
        data = asdict(self)
        frames, outcomes = data.pop("frames"), data.pop("outcomes")
        return {
            **frames,
            "outcome_steps": self.outcomes.steps,
            "reward_recall": {key: found.recall for key, found in self.outcomes.rewards.items()},
            "reward_classes": outcomes["rewards"],
            "episode_ends": outcomes["episode_ends"],
            **data,
        }

    def metrics(self) -> Metrics:
        """The few figures that are logged at each iteration."""
        curves, total, rewards = (
            vars(self.frames),
            self.cumulative_reward[-1],
            self.outcomes.rewards,
        )
        figures = {name: average(curves[name]) for name in _LOGGED_CURVES if name in curves} | {
            "action_effect": self.action_dependence.effect if self.action_dependence else None,
            "cumulative_reward_accuracy": total.accuracy,
            "dreamed_return": total.dreamed,
            "real_return": total.real,
        }
        events = {"reward": rewards["1"], "penalty": rewards["-1"]}
        for name, found in (events | {"end": self.outcomes.episode_ends}).items():
            figures |= {f"{name}_precision": found.precision, f"{name}_recall": found.recall}
        return {name: value for name, value in figures.items() if value is not None}


def diagnose(
    probe: Probe, held_out: Clips, spec: EnvSpec, clips: int, *, thorough: bool
) -> Diagnosis:
    """Judge frames on the `clips` longest of `held_out`, which must not be empty."""
    longest, sample = held_out.longest(clips), held_out.sample(_OUTCOME_CLIPS_PER_CLIP * clips)
    steps = int(longest.lengths.sum() + sample.lengths.sum())
    held_out.source.encodings()  # Slow the first time, which would spoil the time left.
    with progress.task("Checking the model", steps, "steps") as advance:
        frames, rewards = (
            replay(probe, longest, advance, thorough=thorough)
            if spec.observation_kind == "image"
            else replay_vectors(probe, longest, advance)
        )
        outcomes = predict_outcomes(probe, sample, advance)
    horizons = sorted({max(1, longest.horizon // 4), longest.horizon})
    return Diagnosis(
        rewarded_steps=held_out.source.store.rewarded_steps,
        frames=frames,
        outcomes=outcomes,
        cumulative_reward=[cumulative_reward(rewards, horizon) for horizon in horizons],
        action_dependence=action_dependence(probe, longest, spec),
    )
