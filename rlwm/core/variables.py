"""Variables as plain arrays, which is how they are saved and sent between processes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rlwm.core.errors import InputError
from rlwm.core.types import Array, Arrays


def to_arrays(variables: Sequence[Any]) -> Arrays:
    """Keyed by position, because Keras paths can repeat and depend on what was built before."""
    return numbered(variable.numpy() for variable in variables)


def numbered(values: Iterable[Any]) -> Arrays:
    return {f"{index:04d}": np.array(value) for index, value in enumerate(values)}


def assign_arrays(variables: Sequence[Any], arrays: Arrays) -> None:
    """The inverse of `to_arrays`."""
    for variable, value in zip(variables, checked_values(variables, arrays), strict=True):
        variable.assign(value)


def checked_values(variables: Sequence[Any], arrays: Arrays) -> list[Array]:
    """The saved value of each variable."""
    values = [arrays[key] for key in sorted(arrays)]
    if [tuple(variable.shape) for variable in variables] != [value.shape for value in values]:
        raise InputError(
            "The saved weights do not fit the network that the config describes. "
            "Restore the config.yaml that the run was trained with."
        )
    return values


def nest(**groups: Arrays) -> Arrays:
    """Several groups of arrays as one, with keys like `group/name`."""
    return {f"{group}/{key}": a for group, arrays in groups.items() for key, a in arrays.items()}


def group(arrays: Arrays, name: str) -> Arrays:
    """One group of what `nest` made."""
    prefix = f"{name}/"
    return {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}
