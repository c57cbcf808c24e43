"""Changing a model's settings by name, as `--set` and `#` do."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import msgspec

from celloc.errors import InputError


def settings_fields(settings: Any) -> dict[str, Any]:
    """As plain data. msgspec alone would leave out the fields that it filled from their defaults."""
    return msgspec.to_builtins(asdict(settings))


def changed(settings: Any, changes: Sequence[str]) -> Any:
    """Apply texts such as `inputs.crop=128,96` to a frozen dataclass."""
    fields = settings_fields(settings)
    for change in changes:
        name, equals, value = change.partition("=")
        group = fields
        (*path, last) = name.strip().replace("-", "_").split(".")
        for step in path:
            group = group[step] if isinstance(group.get(step), dict) else {}
        if not equals or last not in group or isinstance(group[last], dict):
            raise InputError(
                f"{change!r} sets nothing. Give name=value, with a name from: {', '.join(_names(fields))}."
            )
        is_list = isinstance(group[last], list | tuple)
        group[last] = [part.strip() for part in value.split(",")] if is_list else value.strip()
    try:
        return msgspec.convert(fields, type(settings), strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"The settings {' '.join(changes)} are not valid: {error}") from error


def _names(fields: dict[str, Any], prefix: str = "") -> list[str]:
    groups = (
        _names(value, f"{prefix}{k}.") if isinstance(value, dict) else [prefix + k] for k, value in fields.items()
    )
    return [name for group in groups for name in group]
