"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any

from pydantic import (
    BaseModel,
    ConfigDict,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)


class Settings(BaseModel):
    """Frozen, checked settings. The docstring under a field is its entry in the manual."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        protected_namespaces=(),
    )

    @model_validator(mode="before")
    @classmethod
    def _keep_nested_defaults(cls, given: Any) -> Any:
        """Setting one key of a nested group leaves the others at this class's defaults."""
        if not isinstance(given, dict):
            return given
        merged = dict(given)
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Settings) and isinstance(given.get(name), dict):
                merged[name] = overlay(field.default.model_dump(), given[name])
        return merged

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_booleans_apart(cls, given: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """pydantic's strict mode would do this too, but refuses `1e5` for an integer."""
        value = validate(given)
        _refuse_boolean_conversion(given, value)
        return value


def _refuse_boolean_conversion(given: Any, value: Any) -> None:
    if isinstance(value, bool) and not isinstance(given, bool):
        raise ValueError(f"expected true or false, got {given!r}.")
    if isinstance(given, bool) and not isinstance(value, bool):
        raise ValueError(f"expected a number, got {str(given).lower()}.")
    if isinstance(given, dict) and isinstance(value, dict):
        given, value = list(given.items()), list(value.items())
    if isinstance(given, list | tuple) and isinstance(value, list | tuple):
        for given_item, item in zip(given, value, strict=False):
            _refuse_boolean_conversion(given_item, item)


def overlay(base: dict[Any, Any], top: dict[Any, Any]) -> dict[Any, Any]:
    """`base` with `top` laid over it, mapping by mapping."""
    merged = dict(base)
    for key, value in top.items():
        both_mappings = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = overlay(base[key], value) if both_mappings else value
    return merged


def flattened(section: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    flat = {}
    for key, value in section.items():
        if isinstance(value, Mapping):
            flat.update(flattened(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
