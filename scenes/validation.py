"""Checks raw scene data against the schema, and words what is wrong with it."""

import reprlib
import typing
from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from drapelab.scenes.errors import SceneError, unknown
from drapelab.scenes.schema import SceneData
from drapelab.solver.colliders import SHAPES

MAX_REPORTED = 8
_SHAPES = {shape.model_fields["shape"].default: shape for shape in SHAPES}


def plain(value: Any) -> Any:
    """A copy made of dicts, lists and Python numbers, as TOML would give."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def validate(raw: dict[str, Any], source: str) -> SceneData:
    try:
        return SceneData.model_validate(raw)
    except ValidationError as failure:
        errors = failure.errors()
    # A list whose items failed is also reported as too short, and a misspelt key also as missing.
    parents = {error["loc"][:depth] for error in errors for depth in range(len(error["loc"]))}
    errors = [error for error in errors if error["loc"] not in parents]
    lines = [f"{source}: {_key(error['loc'], raw)}{_problem(error)}" for error in errors[:MAX_REPORTED]]
    if len(errors) > MAX_REPORTED:
        lines.append(f"... and {len(errors) - MAX_REPORTED} more")
    raise SceneError("\n".join(lines))


def _key(location: tuple[int | str, ...], raw: dict[str, Any]) -> str:
    parts = [part for depth, part in enumerate(location) if not (location[0] == "collider" and depth == 2)]
    if len(parts) > 1 and isinstance(parts[0], str) and isinstance(parts[1], int):
        entry = raw[parts[0]][parts[1]]
        if isinstance(entry, dict) and isinstance(entry.get("name"), str) and entry["name"]:
            parts[:2] = [entry["name"]]
    key = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts)
    return f"{key[1:]}: " if key else ""


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _models(argument)


def _model_at(location: tuple[int | str, ...]) -> type[BaseModel]:
    model: type[BaseModel] = SceneData
    for depth, part in enumerate(location):
        if location[0] == "collider" and depth == 2:
            model = _SHAPES[part]
        elif isinstance(part, str):
            model = next(_models(model.model_fields[part].annotation))
    return model


def _problem(error: ErrorDetails) -> str:
    location, context, given = error["loc"], error.get("ctx", {}), error["input"]
    match error["type"]:
        case "extra_forbidden":
            return unknown("key", location[-1], _model_at(location[:-1]).model_fields)
        case "literal_error":
            return unknown(
                "value", given, context["expected"].replace("'", "").replace(" or", ",").split(", ")
            )
        case "union_tag_invalid":
            return unknown("shape", context["tag"], _SHAPES)
        case "union_tag_not_found":
            return f"needs a `shape`: {', '.join(_SHAPES)}"
        case "value_error":
            return str(context["error"])
        case "missing":
            return "is missing"
        case "tuple_type" if len(location) == 1:
            return f"write each one under [[{location[0]}]], with double brackets"
        case "string_pattern_mismatch":
            return f'should be a colour such as "#c8503c", not {reprlib.repr(given)}'
        case "model_type" | "model_attributes_type":
            return f"should be a table of keys, not {reprlib.repr(given)}"
    message = error["msg"].removeprefix("Input ").replace("a valid tuple", "a list").replace("Tuple ", "")
    return message.replace(" after validation", "") + (
        "" if "after validation" in message else f", not {reprlib.repr(given)}"
    )
