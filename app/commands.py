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
class Handle:
    """A place on a body or a collider. It goes by name, since each pane tears in its own way."""

    build: int  # a command for an older start of the scene is dropped
    name: str
    vertex: int = 0
    root: int = 0  # the vertex's number before any tear, for panes that lack this copy of it
    anchor: tuple[float, ...] = (0.0, 0.0, 0.0)  # on a rigid body, in its own axes


@dataclass(frozen=True)
class Grab:
    """Take hold in every pane, or move the hand."""

    handle: Handle
    target: tuple[float, ...]


@dataclass(frozen=True)
class Release:
    pass


@dataclass(frozen=True)
class TogglePin:
    handle: Handle


@dataclass(frozen=True)
class Add:
    kind: str  # one of spawning.SPAWNS


@dataclass(frozen=True)
class Remove:
    name: str


@dataclass(frozen=True)
class Throw:
    start: tuple[float, ...]
    target: tuple[float, ...]


@dataclass(frozen=True)
class Cut:
    """Whatever is seen from the eye between two rays."""

    eye: tuple[float, ...]
    first: tuple[float, ...]
    last: tuple[float, ...]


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


@dataclass(frozen=True)
class ShowPlots:
    names: tuple[str, ...]  # of readings.QUANTITIES


Command = (
    Load
    | Set
    | UseMethods
    | Grab
    | Release
    | TogglePin
    | Add
    | Remove
    | Throw
    | Cut
    | Pause
    | StepForward
    | StepBack
    | Reset
    | ShowView
    | ShowContacts
    | ShowPlots
)
