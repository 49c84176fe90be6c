"""How well a model foresees rewards and episode ends."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rlwm.core.types import Array
from rlwm.evaluation.diagnostics.clips import Clips
from rlwm.evaluation.diagnostics.probe import Probe


@dataclass(frozen=True)
class Detection:
    """Of one kind of event."""

    real: int
    predicted: int
    precision: float | None
    recall: float | None
    mean_prediction: float | None
    """Where the event really happened. It shows a hedged guess that counts as a miss."""


@dataclass(frozen=True)
class Outcomes:
    """Predicted one step ahead of real frames, so a dream's drift plays no part."""

    steps: int
    rewards: dict[str, Detection]
    """By the reward's sign: "-1", "0" and "1"."""
    episode_ends: Detection


@dataclass(frozen=True)
class CumulativeReward:
    """The sum of rewards over the first `horizon` steps of a dream with the recorded actions."""

    horizon: int
    clips: int
    accuracy: float
    """The share of clips whose sum is right."""
    always_zero_accuracy: float
    dreamed: float
    real: float


class Rewards(NamedTuple):
    """Along N clips. Both are 0 past a clip's end."""

    predicted: Array  # [N, T]
    real: Array  # [N, T]
    lengths: Array  # [N]

    @classmethod
    def blank(cls, lengths: Array) -> "Rewards":
        shape = (len(lengths), lengths.max())
        return cls(np.zeros(shape), np.zeros(shape), lengths)


def detection(predicted: Array, real: Array, values: Array) -> Detection:
    """From [N] flags, and the [N] predicted `values` behind them."""
    hits, claims, events = (int(flags.sum()) for flags in (predicted & real, predicted, real))
    return Detection(
        real=events,
        predicted=claims,
        precision=hits / claims if claims else None,
        recall=hits / events if events else None,
        mean_prediction=float(values[real].mean()) if events else None,
    )


def reward_unit(real: Array) -> float:
    """The smallest reward that occurs, or else 1. Half of it counts as predicting one."""
    return float(np.abs(real[real != 0]).min()) if real.any() else 1.0


def reward_detections(predicted: Array, real: Array) -> dict[str, Detection]:
    """By sign, from [N] rewards. A prediction may be an expectation, and so a fraction."""
    classes = np.sign(predicted) * (np.abs(predicted) >= reward_unit(real) / 2)
    return {str(c): detection(classes == c, np.sign(real) == c, predicted) for c in (-1, 0, 1)}


def cumulative_reward(rewards: Rewards, horizon: int) -> CumulativeReward:
    """Over the clips that are at least `horizon` long. A sum is right if it rounds to the real."""
    reached = rewards.lengths >= horizon
    dreamed, real = (r[reached, :horizon].sum(axis=1) for r in (rewards.predicted, rewards.real))
    tolerance = reward_unit(rewards.real) / 2
    return CumulativeReward(
        horizon=horizon,
        clips=len(real),
        accuracy=float(np.mean(np.abs(dreamed - real) < tolerance)),
        always_zero_accuracy=float(np.mean(np.abs(real) < tolerance)),
        dreamed=float(dreamed.mean()),
        real=float(real.mean()),
    )


def predict_outcomes(probe: Probe, clips: Clips, advance: Callable[[int], None]) -> Outcomes:
    columns = []
    for place, batch in enumerate(clips.batches()):
        windows = batch.windows()
        real = probe.targets(windows.reward), probe.targets(windows.continuation)
        for t, step in enumerate(probe.one_step_ahead(windows, place)):
            rows = batch.lengths > t
            column = (step.reward, step.continuation, real[0][:, t], real[1][:, t])
            columns.append(np.stack(column)[:, rows])
            advance(rows.sum())
    reward, continuation, real_reward, real_continuation = np.concatenate(columns, axis=1)
    return Outcomes(
        steps=len(reward),
        rewards=reward_detections(reward, real_reward),
        episode_ends=detection(continuation <= 0.5, real_continuation == 0, 1 - continuation),
    )
