"""Whether a model's dream follows the actions."""

from dataclasses import dataclass

import numpy as np

from rlwm.core.seeds import generator
from rlwm.core.types import Array, State
from rlwm.evaluation.diagnostics import images
from rlwm.evaluation.diagnostics.clips import Clips
from rlwm.evaluation.diagnostics.probe import Probe

_STEPS = 4  # Many games answer a key only after a few frames.


@dataclass(frozen=True)
class ActionDependence:
    """Two short dreams with the same start and noise: with the recorded actions and others."""

    steps: int
    effect: float
    """Pixels in which the two dreams differ, over the pixels that really move."""
    error: float
    """On moving pixels, with the recorded actions."""
    error_with_other_actions: float


def action_dependence(probe: Probe, clips: Clips, action_count: int) -> ActionDependence | None:
    """None if the game has one action, or nothing moves."""
    if action_count < 2:
        return None
    short = Clips(clips.source, clips.anchors, np.minimum(clips.lengths, _STEPS))
    totals = np.zeros(4)
    for place, batch in enumerate(short.batches()):
        windows, frames = batch.windows(), batch.frames()
        start, recorded = next(probe.observed(windows)), probe.targets(windows.action)
        shift = generator("other actions", place).integers(1, action_count, (len(batch), 1))
        others = ((recorded + shift) % action_count).astype(np.int32)
        valid = probe.targets(windows.valid)
        dream, other = (_frames(probe, start, taken, place)[valid] for taken in (recorded, others))
        real = frames[:, 1:][valid]
        moving = images.changed(frames[:, 1:], frames[:, :1])[valid]
        totals += (
            float(moving.sum()),
            float(images.changed(dream, other).sum()),
            images.error_sum(dream, real, moving),
            images.error_sum(other, real, moving),
        )
    if not totals[0]:
        return None
    return ActionDependence(short.horizon, *(totals[1:] / totals[0]).tolist())


def _frames(probe: Probe, start: State, actions: Array, place: int) -> Array:
    """[B, T, H, W, C] from `actions` [B, T]."""
    steps = probe.dream(start, actions, place)
    return np.stack([probe.model.render(step.state) for step in steps], axis=1)
