"""Dreams that replay the recorded actions, beside what really happened."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rlwm.core.types import Array
from rlwm.evaluation.diagnostics import images
from rlwm.evaluation.diagnostics.clips import Clips
from rlwm.evaluation.diagnostics.outcomes import Rewards
from rlwm.evaluation.diagnostics.probe import Probe

Curve = list[float | None]
"""A figure at each horizon; None where there was nothing to measure it on."""

_Sums = dict[str, float]


@dataclass(frozen=True)
class FrameErrors:
    """A pixel *moves* at a horizon if it differs from the last frame that the model was shown."""

    horizons: list[int]
    clips: list[int]
    """How many clips reach each horizon."""
    moving_pixel_error: Curve
    copy_last_error: Curve
    objects_in_place: Curve
    """The share of moving objects' pixels that the dream draws in about the right place."""
    motion: Curve
    """Pixels that change in a step of the dream, over those that change in the real step."""
    psnr: Curve
    ssim: Curve
    observed_error: Curve
    """The error of the state that has seen the real frame: all that `encode` and `render` lose."""
    observed_objects_in_place: Curve


def replay(
    probe: Probe, clips: Clips, advance: Callable[[int], None], *, thorough: bool
) -> tuple[FrameErrors, Rewards]:
    """Unless `thorough`, SSIM and the `observed_` figures are left as None."""
    sums: list[_Sums] = [defaultdict(float) for _ in range(clips.horizon)]
    rewards = Rewards.blank(clips.lengths)
    background, render, done = clips.background(), probe.model.render, 0
    for place, batch in enumerate(clips.batches()):
        windows, real = batch.windows(), batch.frames()
        observed = probe.observed(windows)
        start = next(observed)
        before = render(start)
        for t, step in enumerate(probe.dream(start, probe.targets(windows.action), place)):
            rows, dream = np.flatnonzero(batch.lengths > t), render(step.state)
            guesses = {"dream": dream[rows]}
            if thorough:
                guesses["observed"] = render(next(observed))[rows]
                sums[t]["ssim"] += len(rows) * images.ssim(dream[rows], real[rows, t + 1])
            _add_errors(sums[t], guesses, real[rows, t + 1], real[rows, 0], background)
            sums[t]["dream motion"] += _motion(before[rows], dream[rows])
            sums[t]["real motion"] += _motion(real[rows, t], real[rows, t + 1])
            rewards.predicted[done + rows, t] = step.reward[rows]
            rewards.real[done + rows, t] = probe.targets(windows.reward)[rows, t]
            before = dream
            advance(len(rows))
        done += len(batch)
    return _frame_errors(sums), rewards


def _motion(before: Array, after: Array) -> int:
    return int(np.count_nonzero(images.changed(before, after)))


def _add_errors(
    sums: _Sums, guesses: dict[str, Array], real: Array, last_shown: Array, background: Array
) -> None:
    moving = images.changed(real, last_shown)
    objects = moving & images.changed(real, background)
    radius = images.search_radius(background.shape)
    sums["clips"] += len(real)
    sums["moving"] += int(np.count_nonzero(moving))
    sums["objects"] += int(np.count_nonzero(objects))
    sums["copy error"] += images.error_sum(last_shown, real, moving)
    sums["squares"] += len(real) * images.mean_squared_error(guesses["dream"], real)
    for name, guess in guesses.items():
        sums[f"{name} error"] += images.error_sum(guess, real, moving)
        sums[f"{name} found"] += images.found_count(guess, real, background, objects, radius)


def _frame_errors(sums: list[_Sums]) -> FrameErrors:
    def ratio(part: str, whole: str) -> Curve:
        return [s[part] / s[whole] if part in s and s[whole] else None for s in sums]

    return FrameErrors(
        horizons=list(range(1, len(sums) + 1)),
        clips=[int(s["clips"]) for s in sums],
        moving_pixel_error=ratio("dream error", "moving"),
        copy_last_error=ratio("copy error", "moving"),
        objects_in_place=ratio("dream found", "objects"),
        motion=ratio("dream motion", "real motion"),
        psnr=[images.psnr(s["squares"] / s["clips"]) for s in sums],
        ssim=ratio("ssim", "clips"),
        observed_error=ratio("observed error", "moving"),
        observed_objects_in_place=ratio("observed found", "objects"),
    )


def average(curve: Curve) -> float | None:
    known = [value for value in curve if value is not None]
    return sum(known) / len(known) if known else None
