"""Dreams of vector observations that replay the recorded actions, beside what really happened."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlwm.core.types import Array
from rlwm.evaluation.diagnostics.clips import Clips
from rlwm.evaluation.diagnostics.open_loop import Curve
from rlwm.evaluation.diagnostics.outcomes import Rewards
from rlwm.evaluation.diagnostics.probe import Probe


@dataclass(frozen=True)
class VectorErrors:
    """Mean absolute errors, each number being measured in its own standard deviations."""

    horizons: list[int]
    clips: list[int]
    """How many clips reach each horizon."""
    observation_error: Curve
    copy_last_error: Curve


def distance(a: Array, b: Array, deviation: Array) -> Array:
    """[...] from two of [..., N]. A number whose `deviation` [N] is 0 keeps its own scale."""
    return (np.abs(a - b) / np.where(deviation > 0, deviation, 1)).mean(-1, dtype=np.float64)


def deviations(clips: Clips) -> Array:
    """Of each number over the clips, [N]."""
    return clips.frames()[np.arange(1 + clips.horizon) <= clips.lengths[:, None]].std(0)


def replay_vectors(
    probe: Probe, clips: Clips, advance: Callable[[int], None]
) -> tuple[VectorErrors, Rewards]:
    counts, errors = np.zeros(clips.horizon, int), np.zeros((2, clips.horizon))
    rewards, deviation, done = Rewards.blank(clips.lengths), deviations(clips), 0
    for place, batch in enumerate(clips.batches()):
        windows, real = batch.windows(), batch.frames()
        start = next(probe.observed(windows))
        for t, step in enumerate(probe.dream(start, probe.targets(windows.action), place)):
            rows = np.flatnonzero(batch.lengths > t)
            guesses = np.stack([probe.model.render(step.state), real[:, 0]])
            errors[:, t] += distance(guesses[:, rows], real[rows, t + 1], deviation).sum(1)
            counts[t] += len(rows)
            rewards.predicted[done + rows, t] = step.reward[rows]
            rewards.real[done + rows, t] = probe.targets(windows.reward)[rows, t]
            advance(len(rows))
        done += len(batch)
    horizons = list(range(1, clips.horizon + 1))
    return VectorErrors(horizons, counts.tolist(), *(errors / counts).tolist()), rewards
