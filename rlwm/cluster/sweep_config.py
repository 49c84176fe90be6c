"""The keys that make an experiment file a sweep."""

import math
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from rlwm.core.settings import Settings

Values = Annotated[list[Any], Field(min_length=1)]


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
