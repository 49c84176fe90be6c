"""From a file and overrides to a checked `Experiment`, and back to YAML."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rlwm.core.errors import InputError
from rlwm.core.yaml_io import dump_yaml
from rlwm.loop.catalog import find_experiment
from rlwm.loop.config import Experiment
from rlwm.loop.config_errors import explain
from rlwm.loop.layers import (
    SWEEP_KEYS,
    Layer,
    Overrides,
    file_layers,
    mapping_layers,
    merge,
    override_layer,
)


def load_experiment(
    experiment: str | Path | Mapping[str, Any], overrides: Overrides = ()
) -> Experiment:
    """Resolve a shipped name, a path or a mapping, then apply the overrides."""
    if isinstance(experiment, Mapping):
        layers = mapping_layers(experiment, "experiment")
    else:
        layers = file_layers(find_experiment(experiment))
    for layer in layers:
        for key in SWEEP_KEYS:
            if key in layer.data:
                raise InputError(
                    f"{layer.source} is a sweep (it has `{key}:`). Run it with `rlwm sweep`."
                )
    source = "overrides" if isinstance(overrides, Mapping) else "command line"
    return experiment_from_layers([*layers, override_layer(overrides, source)])


def experiment_from_data(data: dict[str, Any], source: str) -> Experiment:
    """Check resolved settings, such as a run's config.yaml. `extends` is not followed."""
    return experiment_from_layers([Layer(source, data)])


def experiment_from_layers(layers: Sequence[Layer]) -> Experiment:
    """Merge and check. An error names the layer that set the key at fault."""
    try:
        return Experiment.model_validate(merge(layers))
    except ValidationError as error:
        raise InputError(explain(error, layers)) from None


def dump_experiment(experiment: Experiment) -> str:
    """Every setting, as YAML that loads back to an equal experiment."""
    return dump_yaml(experiment.model_dump())
