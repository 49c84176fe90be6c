"""The keys that make an experiment file a sweep, and how they are read from its layers."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, ValidationError, model_validator

from rlwm.config.layers import (
    SWEEP_KEYS,
    KeyPath,
    Layer,
    dotted,
    file_layers,
    find_experiment,
    make_layer,
    value_at,
)
from rlwm.config.loading import explain
from rlwm.core.errors import InputError, suggestion
from rlwm.core.seeds import generator
from rlwm.core.settings import Settings
from rlwm.evaluation.references import game_set
from rlwm.runs.folder import RunFolder, read_experiment

Values = Annotated[list[Any], Field(min_length=1)]
_ABSENT = object()


class Range(Settings):
    """Where one setting is drawn from."""

    linear: tuple[float, float] | None = None
    log: tuple[float, float] | None = None
    choice: Values | None = None
    integer: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.linear, self.log, self.choice)) != 1:
            raise ValueError("give one of linear: [LOW, HIGH], log: [LOW, HIGH] and choice: [...].")
        bounds = self.linear or self.log
        if bounds is None:
            if self.integer:
                raise ValueError("`integer` applies to linear and log ranges only. Remove it.")
            return self
        if not 0 < bounds[1] - bounds[0] < math.inf:
            raise ValueError("write [LOW, HIGH], with LOW below HIGH.")
        if self.log and bounds[0] <= 0:
            raise ValueError("a log range must lie above 0.")
        if self.integer and not all(bound.is_integer() for bound in bounds):
            raise ValueError("an integer range needs whole numbers as its ends.")
        return self

    def draw(self, random: np.random.Generator) -> Any:
        bounds = self.linear or self.log
        if bounds is None:
            assert self.choice is not None
            return self.choice[random.integers(len(self.choice))]
        low, high = bounds
        top = high + self.integer  # Rounding down then reaches `high` too.
        if self.log:
            value = math.exp(random.uniform(math.log(low), math.log(top)))
        else:
            value = random.uniform(low, top)
        value = min(max(value, low), high)
        # Rounded, so that machines which differ in the last digit of exp() plan the same runs.
        return math.floor(value) if self.integer else min(max(float(f"{value:.6g}"), low), high)


class Search(Settings):
    """Random search. Every sample is run at every point of the grid."""

    samples: PositiveInt
    seed: NonNegativeInt = 0
    ranges: dict[str, Range] = Field(min_length=1)

    def draws(self) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each sample's number and values, but for one that repeats an earlier one."""
        seen = set()
        for index in range(1, self.samples + 1):
            # A stream for each draw, so that more samples or ranges leave the earlier draws alone.
            drawn = {
                key: values.draw(generator(self.seed, "search", key, index))
                for key, values in self.ranges.items()
            }
            if repr(drawn) not in seen:
                seen.add(repr(drawn))
                yield index, drawn


class Sweep(Settings):
    grid: dict[str, Values] = Field(default_factory=dict)
    variants: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    search: Search | None = None

    @model_validator(mode="after")
    def _swept_once(self) -> Self:
        for key in self.search.ranges if self.search else ():
            if key in self.grid:
                raise ValueError(f"grid.{key} is also in search.ranges. Keep one of them.")
        return self

    @property
    def size(self) -> int:
        samples = self.search.samples if self.search else 1
        return max(len(self.variants), 1) * samples * math.prod(map(len, self.grid.values()))

    def points(self) -> Iterator[tuple[int | None, dict[str, Any]]]:
        """Each sample of the search at each point of the grid: its number, and what it sets."""
        for sample, drawn in self.search.draws() if self.search else [(None, {})]:
            for values in itertools.product(*self.grid.values()):
                yield sample, drawn | dict(zip(self.grid, values, strict=True))


def experiment_layers(name: str) -> list[Layer]:
    """Of a shipped name or a file. The config.yaml of a run is read in that run's format."""
    path = find_experiment(name)
    layers, run = file_layers(path), RunFolder(path.parent)
    if path == run.config_path and run.exists and not is_sweep(layers):
        return [Layer(str(path), read_experiment(path).model_dump())]
    return layers


def is_sweep(layers: Sequence[Layer]) -> bool:
    return any(key in layer.data for layer in layers for key in SWEEP_KEYS)


def read_sweep(layers: Sequence[Layer]) -> tuple[Sweep, dict[KeyPath, str]]:
    """The sweep, and the source of each axis, range and variant. Later layers replace one whole."""
    tables: dict[str, dict[str, Any]] = {"grid": {}, "variants": {}, "search": {}, "ranges": {}}
    grid, variants, search, ranges = tables.values()
    sources: dict[KeyPath, str] = {}
    for layer in layers:
        for key in SWEEP_KEYS:
            if layer.data.get(key, _ABSENT) is None:
                tables[key].clear()
        if layer.data.get("search", _ABSENT) is None:
            ranges.clear()
        # A plain value for a swept key fixes it. It stays an axis, so runs keep their names.
        stated = {
            "grid": {key: [value] for key, value in _fixed(grid, layer)}
            | _by_dotted_key(_section(layer, "grid"), layer),
            "ranges": {key: {"choice": [value]} for key, value in _fixed(ranges, layer)}
            | _by_dotted_key(_section(layer, "search", "ranges"), layer, stop_at_ranges=True),
            "variants": {str(name): value for name, value in _section(layer, "variants").items()},
            "search": _section(layer, "search"),
        }
        for table, entries in stated.items():
            tables[table] |= entries
            sources |= {(table, key): layer.source for key in entries}
    if "env.game" in grid:
        grid["env.game"] = _with_game_sets(grid["env.game"])
    data = {"grid": _without_nulls(grid), "variants": variants}
    if search:
        data["search"] = search | {"ranges": _without_nulls(ranges)}
    try:
        return Sweep.model_validate(data), sources
    except ValidationError as error:
        raise InputError(_explain(error, layers, sources)) from None


def key_path(key: str) -> KeyPath:
    """A dotted key, split as a layer splits it."""
    path, data = [], make_layer([(key, None)], key).data
    while data is not None:
        ((part, data),) = data.items()
        path.append(part)
    return tuple(path)


def _section(layer: Layer, *path: str) -> dict[Any, Any]:
    section = value_at(layer.data, path)
    if section is not None and not isinstance(section, dict):
        raise InputError(f"{layer.source}: {dotted(path)}: expected a mapping of keys to values.")
    return section or {}


def _fixed(swept: dict[str, Any], layer: Layer) -> Iterator[tuple[str, Any]]:
    for key in _without_nulls(swept):
        if (value := value_at(layer.data, key_path(key), _ABSENT)) is not _ABSENT:
            yield key, value


def _by_dotted_key(
    section: dict[Any, Any], layer: Layer, stop_at_ranges: bool = False, prefix: KeyPath = ()
) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in section.items():
        is_group = isinstance(value, dict) and bool(value)
        if is_group and stop_at_ranges:
            is_group = all(item is None or isinstance(item, dict) for item in value.values())
        path = (*prefix, key)
        entries = (
            _by_dotted_key(value, layer, stop_at_ranges, path)
            if is_group
            else {dotted(path): value}
        )
        for name in entries.keys() & flat.keys():
            raise InputError(f"{layer.source}: duplicate key {name}. Keep one of them.")
        flat |= entries
    return flat


def _with_game_sets(axis: Any) -> Any:
    """The name of a set of games stands for them all, alone or in a list."""
    if isinstance(axis, list):
        return [game for name in axis for game in game_set(str(name)) or [name]]
    return list(game_set(str(axis))) or axis


def _without_nulls(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if value is not None}


def _explain(error: ValidationError, layers: Sequence[Layer], sources: dict[KeyPath, str]) -> str:
    for problem in error.errors():
        path = problem["loc"]
        if problem["type"] == "extra_forbidden":
            known = (Search if len(path) == 2 else Range).model_fields
            source = sources[path if len(path) == 2 else path[1:3]]
            return f"{source}: {dotted(path)}: unknown key. {suggestion(str(path[-1]), known)}"
    # A layer may nest an axis or a range, where the error has its dotted key.
    flat = [
        Layer(source, {"search": {table: {key: 0}}} if table == "ranges" else {table: {key: 0}})
        for (table, key), source in sources.items()
        if table != "search"
    ]
    return explain(error, [*layers, *flat])
