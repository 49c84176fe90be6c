"""Gathers what `rlwm report --models` compares: the inspections that runs hold."""

from collections.abc import Sequence
from pathlib import Path

from rlwm.core.errors import InputError
from rlwm.evaluation.report.models import InspectedModel, unlike_conditions
from rlwm.evaluation.report.records import Note, listed, printable
from rlwm.loop.results import Source, find_runs
from rlwm.loop.run_folder import RunFolder


def read_models(sources: Sequence[Source]) -> tuple[list[InspectedModel], list[Note]]:
    """One for each inspected run, and notes on those left out or measured unlike the others."""
    models, missing = [], []
    for source in sources:
        for name, path in _named_runs(source):
            if model := _inspected(name, RunFolder(path)):
                models.append(model)
            else:
                missing.append(path)
    lacking = f"has no inspection of its latest model: {listed(missing)}."
    remedy = "Use `rlwm inspect RUN`, or train with evaluation.final_model_clips."
    if not models:
        raise InputError(f"Each run {lacking} {remedy}")
    left_out = [Note("uninspected_runs", f"What is left out {lacking} {remedy}")] if missing else []
    return models, [*left_out, *unlike_conditions(models)]


def _named_runs(source: Source) -> list[tuple[str, Path]]:
    paths = [found.path for found in find_runs(source.path)] if source.path.is_dir() else []
    if not paths:
        raise InputError(f"{source.path} is not a run or a sweep, and holds none.")
    if source.name is not None and len(paths) == 1:
        return [(source.name, paths[0])]
    prefix = "" if source.name is None else f"{source.name}/"
    return [(prefix + printable(path.resolve().name), path) for path in paths]


def _inspected(name: str, run: RunFolder) -> InspectedModel | None:
    if not run.exists or (inspection := run.inspection) is None:
        return None
    try:
        model = InspectedModel.of(name, inspection)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{run.inspection_path} is damaged ({error!r}). `rlwm inspect` writes it again."
        ) from None
    return model if model.model_updates == run.record.get("model_updates") else None
