"""Brings the checkpoints of earlier formats up to today's, one function a version.

They are migrated as they are read. A resumed folder holds old checkpoints beside new ones, so each
states its own format.
"""

from typing import Any

FORMAT_VERSION = 2


def migrated_position(position: dict[str, Any]) -> dict[str, Any]:
    version = position.get("format_version", 1)
    for migrate in (_from_format_1,)[version - 1 :]:
        position = migrate(position)
    return {**position, "format_version": FORMAT_VERSION}


def _from_format_1(position: dict[str, Any]) -> dict[str, Any]:
    """Format 1 went through each phase once an iteration, and counted only the one under way."""
    phase, done = position["phase"], position["done"]
    before = position["history"][-1] if position["history"] else {}
    # A fit that went by time had spent all of it once dreaming began.
    seconds = {"fit": position["done_cpu_seconds"], "dream": 1e18}
    return {
        **position,
        "phase": "collect" if phase == "fit" and not done else phase,
        "played": position["real_steps"] - before.get("real_steps", 0),
        "fitted": position["model_updates"] - before.get("model_updates", 0),
        "fitted_cpu_seconds": seconds.get(phase, 0.0),
        "dreamed": done if phase == "dream" else 0,
    }
