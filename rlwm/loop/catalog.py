"""Finds experiment files, by path or by the name that they ship under."""

from importlib.resources import files
from pathlib import Path

from rlwm.core.errors import InputError, suggestion
from rlwm.core.yaml_io import read_text


def shipped_experiments() -> dict[str, Path]:
    """The experiments and sweeps that come with rlwm, by name."""
    try:
        folder = Path(str(files("rlwm.experiments")))
    except ModuleNotFoundError:  # Imported from a source tree that is not installed.
        folder = Path(__file__).parents[2] / "experiments"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def find_experiment(name: str | Path, folder: Path = Path()) -> Path:
    """The file behind a shipped name, or behind a path that is relative to `folder`."""
    shipped = shipped_experiments()
    if isinstance(name, str) and name in shipped:
        return shipped[name]
    try:
        path = folder / Path(name).expanduser()
        if path.exists() and not path.is_dir():
            return path
        advice = _advice(path, Path(name), list(shipped))
    except (OSError, RuntimeError) as error:
        advice = f"{error}."
    raise InputError(f"{str(name)!r} is neither a file nor a shipped experiment. {advice}")


def summary(path: Path) -> str:
    """An experiment's first comment line."""
    comments = (line for line in read_text(path).splitlines() if line.startswith("#"))
    return next(comments, "").lstrip("#").strip()


def _advice(path: Path, typed: Path, shipped: list[str]) -> str:
    if (path / "config.yaml").is_file():
        return f"To resume that run: rlwm train {typed / 'config.yaml'} --out {typed}"
    if "=" in typed.name:
        return "Name the experiment first, then the KEY=VALUE overrides."
    nearby = [str(typed.parent / file.name) for file in path.parent.glob("*.y*ml")]
    return suggestion(str(typed), [*shipped, *nearby])
