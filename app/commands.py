"""Everything that the user can do to a running scene. Commands are plain data, applied between frames."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Load:
    scene: str  # a bundled name, or the source of the scene that the comparison began with


@dataclass(frozen=True)
class Set:
    changes: dict[str, Any]  # dotted keys, as for --set


@dataclass(frozen=True)
class UseMethods:
    """One pane for each."""

    methods: tuple[str, ...]


@dataclass(frozen=True)
class Grab:
    """Take hold of a vertex or a collider in every pane, or move the hand."""

    build: int  # the model that `row` counts in; a command for an older one is dropped
    row: int
    target: tuple[float, ...]


@dataclass(frozen=True)
class Release:
    pass


@dataclass(frozen=True)
class TogglePin:
    build: int
    row: int


@dataclass(frozen=True)
class Pause:
    paused: bool


@dataclass(frozen=True)
class StepForward:
    pass


@dataclass(frozen=True)
class StepBack:
    pass


@dataclass(frozen=True)
class Reset:
    pass


@dataclass(frozen=True)
class ShowView:
    view: str


@dataclass(frozen=True)
class ShowContacts:
    shown: bool


Command = (
    Load
    | Set
    | UseMethods
    | Grab
    | Release
    | TogglePin
    | Pause
    | StepForward
    | StepBack
    | Reset
    | ShowView
    | ShowContacts
)
