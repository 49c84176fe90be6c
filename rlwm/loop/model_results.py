"""Gathers what `rlwm report --models` compares: inspections, in runs or in files of their own."""

from collections.abc import Sequence
from pathlib import Path

from rlwm.core.errors import InputError
from rlwm.evaluation.report.models import InspectedModel, unlike_conditions
from rlwm.evaluation.report.records import Note, listed, printable
from rlwm.loop.results import Source, find_runs
from rlwm.loop.run_folder import RunFolder, read_json


def read_models(sources: Sequence[Source]) -> tuple[list[InspectedModel], list[Note]]:
    """One for each inspection, and notes on runs left out or measured unlike the others."""
    models, missing = [], []
    for source in sources:
        if source.path.suffix == ".json" and source.path.is_file():
            models.append(_read(source.name or printable(source.path.stem), source.path))
            continue
        for name, path in _named_runs(source):
            if model := _inspected(name, RunFolder(path)):
                models.append(model)
            else:
                missing.append(path)
    lacking = (
        f"an inspection of its latest model: {listed(missing)}. "
        "Use `rlwm inspect RUN`, or train with evaluation.final_model_clips."
    )
    if not models:
        raise InputError(f"No run has {lacking}")
    left_out = [Note("uninspected_runs", f"What is left out lacks {lacking}")] if missing else []
    return models, [*left_out, *unlike_conditions(models)]


def _named_runs(source: Source) -> list[tuple[str, Path]]:
    paths = [found.path for found in find_runs(source.path)] if source.path.is_dir() else []
    if not paths:
        raise InputError(
            f"{source.path} is not a run or a sweep, and holds none. Give such a folder, or .json "
            "files that `rlwm inspect` wrote."
        )
    if source.name is not None and len(paths) == 1:
        return [(source.name, paths[0])]
    prefix = "" if source.name is None else f"{source.name}/"
    return [(prefix + printable(path.resolve().name), path) for path in paths]


def _inspected(name: str, run: RunFolder) -> InspectedModel | None:
    if not (run.exists and run.inspection_path.is_file()):
        return None
    model = _read(name, run.inspection_path)
    return model if model.model_updates == run.record.get("model_updates") else None


def _read(name: str, path: Path) -> InspectedModel:
    inspection = read_json(path)
    try:
        return InspectedModel.of(name, inspection)
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(
            f"{path} is damaged, or is no inspection ({error!r}). `rlwm inspect RUN` writes one."
        ) from None
