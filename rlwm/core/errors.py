"""The errors that users see. Each message names the cause and the fix."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Something the user gave cannot be used. Nothing was changed. Exit status 2."""


class RunError(RuntimeError):
    """Work that had started failed. The last checkpoint is intact. Exit status 1."""


def suggestion(name: str, valid: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the nearest valid one."""
    names = sorted(valid)
    close = difflib.get_close_matches(name, names, n=1, cutoff=0.6)
    if close:
        return f"Did you mean {close[0]!r}?"
    if len(names) <= 20:
        return f"Choose from: {', '.join(names)}."
    return f"The nearest is {difflib.get_close_matches(name, names, n=1, cutoff=0)[0]!r}."
