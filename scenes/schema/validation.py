"""Checks raw scene data against the schema, and words what is wrong with it."""

import os
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from drapelab.scenes.errors import SceneError, closest, shown, unknown
from drapelab.scenes.mesh.library import Library
from drapelab.scenes.schema.sections import SHAPED, SceneData
from drapelab.solver.model.colliders import Collider

MAX_REPORTED = 8
_DEEPEST = 10  # levels: more than any scene has, and an end to a list that contains itself

Location = tuple[int | str, ...]

_EXPECTED = {
    "bool_type": "true or false",
    "finite_number": "a finite number",
    "float_type": "a number",
    "int_type": "a whole number",
    "model_type": "a table of keys",
    "string_pattern_mismatch": 'a colour such as "#c8503c"',
    "string_type": "text in quotes",
    "tuple_type": "a list in square brackets",
}
_BOUNDS = {
    "greater_than": "above",
    "greater_than_equal": "at least",
    "less_than": "under",
    "less_than_equal": "at most",
}


def plain(value: Any, depth: int = 0) -> Any:
    """A copy made of dicts, lists and Python numbers, as TOML would give."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if depth > _DEEPEST or isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return value
    if isinstance(value, Mapping):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    return [plain(item, depth + 1) for item in value]


def validate(raw: dict[str, Any], source: str, library: Library) -> SceneData:
    try:
        return SceneData.model_validate(raw, context=library)
    except ValidationError as failure:
        errors = _causes(failure.errors(include_url=False))
    lines = dict.fromkeys(_line(error, raw, source) for error in errors[:MAX_REPORTED])
    if len(errors) > MAX_REPORTED:
        lines[f"... and {len(errors) - MAX_REPORTED} more"] = None
    raise SceneError("\n".join(lines))


def unknown_key(table: type[BaseModel], key: object) -> str:
    """Why a table has no such key."""
    if key == "mesh" and issubclass(table, Collider):
        return 'only a collider of shape "mesh" takes a file'
    for name, field in table.model_fields.items():
        if key in getattr(field.annotation, "model_fields", {}):
            return f"this key belongs inside `{name}`"
    return unknown("key", key, table.model_fields)


def _causes(errors: list[ErrorDetails]) -> list[ErrorDetails]:
    """A list whose items failed is also reported as too short, and a misspelt key also as missing."""
    echoes = {error["loc"][:depth] for error in errors for depth in range(len(error["loc"]))}
    misspelt = [error["loc"] for error in errors if error["type"] == "extra_forbidden"]
    for *table, key in misspelt[:MAX_REPORTED]:
        guess = closest(key, _table_at(tuple(table)).model_fields)
        echoes |= {error["loc"] for error in errors if _is_missing(error, (*table, guess))}
    return [error for error in errors if error["loc"] not in echoes]


def _is_missing(error: ErrorDetails, location: tuple[object, ...]) -> bool:
    return error["type"] == "missing" and error["loc"] == location


def _line(error: ErrorDetails, raw: dict[str, Any], source: str) -> str:
    key = _key(error["loc"], raw)
    return f"{source}: {key}: {_problem(error)}" if key else f"{source}: {_problem(error)}"


def _is_shape_tag(location: Location, depth: int) -> bool:
    """Pydantic puts an entry's shape into the location, after its index."""
    return location[0] in SHAPED and depth == 2


def _key(location: Location, raw: dict[str, Any]) -> str:
    """The place as the user wrote it, such as sheet.pins[0].box."""
    key = ""
    value: Any = raw
    for depth, part in enumerate(location):
        if _is_shape_tag(location, depth):
            continue
        if isinstance(part, str) or isinstance(value, dict):
            key += f".{part}" if str(part).isidentifier() else f".{shown(part)}"
            value = value.get(part) if isinstance(value, dict) else None
        elif isinstance(value, list) and part < len(value):  # not a short list, or one number for all axes
            value = value[part]
            name = value.get("name") if depth == 1 and isinstance(value, dict) else None
            is_named = isinstance(name, str) and name and name.isprintable() and location[-1] != "name"
            key = f".{name}" if is_named else f"{key}[{part}]"
    return key.removeprefix(".")


def tables_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from tables_in(argument)


def _table_at(location: Location) -> type[BaseModel]:
    table: type[BaseModel] = SceneData
    for depth, part in enumerate(location):
        if _is_shape_tag(location, depth):
            table = SHAPED[str(location[0])][str(part)]
        elif isinstance(part, str):
            table = next(tables_in(table.model_fields[part].annotation))
    return table


def _problem(error: ErrorDetails) -> str:
    kind, location, context, given = error["type"], error["loc"], error.get("ctx", {}), error["input"]
    match kind:
        case "value_error":
            return str(context["error"])
        case "extra_forbidden":
            return unknown_key(_table_at(location[:-1]), location[-1])
        case "literal_error":
            return unknown("value", given, context["expected"].split("'")[1::2])
        case "missing" if isinstance(location[-1], int):
            return f"too few values in {shown(given)}"
        case "missing":
            return "is missing"
        case "too_short":
            return f"should have {context['min_length']} or more entries, not {shown(given)}"
        case "too_long":
            return f"should have {context['max_length']} values, not {shown(given)}"
        case "tuple_type" if len(location) == 1:
            return f"write each one under [[{location[0]}]], with double brackets (in Python, in a list)"
    return f"{_requirement(error)}, not {shown(given)}"


def _requirement(error: ErrorDetails) -> str:
    kind, given = error["type"], error["input"]
    if kind in _BOUNDS:
        (bound,) = error["ctx"].values()
        return f"should be {_BOUNDS[kind]} {bound:{',' if isinstance(bound, int) else 'g'}}"
    if kind == "float_type" and type(given) is int:
        return "should be a number of ordinary size"
    if kind == "int_type" and isinstance(given, float):
        return "should be a whole number without a decimal point"
    if kind in ("bool_type", "float_type", "int_type") and isinstance(given, str):
        return f"should be {_EXPECTED[kind]} without quotes"
    if kind in _EXPECTED:
        return f"should be {_EXPECTED[kind]}"
    return error["msg"].removeprefix("Input ").removeprefix("String ")
