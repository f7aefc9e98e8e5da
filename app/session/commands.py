"""Everything that the user can do to a running scene. Commands are plain data, applied between frames.

Edits change the motion. They go on the timeline, and recordings store their fields by name.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

MOST_PANES = 4

Point = Annotated[tuple[float, ...], Field(min_length=3, max_length=3)]
Index = Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class Set:
    changes: dict[str, Any]  # dotted keys, as for --set
    pane: Index | None = None  # spares the other panes that have this one's method


@dataclass(frozen=True)
class UseMethods:
    """A pane for each. It goes on from the pane in `sources`, or else from one that has its method."""

    methods: Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_PANES)]
    sources: tuple[Index, ...] = ()


@dataclass(frozen=True)
class Handle:
    """A place on a body or a collider. It goes by name, since each pane tears in its own way."""

    name: str
    vertex: Index = 0
    root: Index = 0  # the vertex's number before any tear, for panes that lack this copy of it
    anchor: Point = (0.0, 0.0, 0.0)  # on a rigid body, in its own axes


@dataclass(frozen=True)
class Grab:
    """Take hold in every pane, or move the hand."""

    handle: Handle
    target: Point


@dataclass(frozen=True)
class Release:
    pass


@dataclass(frozen=True)
class TogglePin:
    handle: Handle


@dataclass(frozen=True)
class Insert:
    section: str
    keys: dict[str, Any]


@dataclass(frozen=True)
class Remove:
    name: str


@dataclass(frozen=True)
class Cut:
    """Whatever is seen from the eye between two rays."""

    eye: Point
    first: Point
    last: Point


Gesture = Grab | Release | TogglePin | Insert | Remove | Cut
Edit = Set | UseMethods | Gesture


@dataclass(frozen=True)
class ForBuild:
    """Dropped if the scene has started again since it was aimed, perhaps with another mesh."""

    build: int
    gesture: Grab | TogglePin


@dataclass(frozen=True)
class Add:
    kind: str  # one of spawning.SPAWNS


@dataclass(frozen=True)
class Throw:
    start: Point
    target: Point


@dataclass(frozen=True)
class Load:
    source: str  # a bundled name, a path, or the source of the scene that the comparison began with


@dataclass(frozen=True)
class SaveRecording:
    path: Path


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
class Seek:
    """To the nearest frame that is kept."""

    frame: int


@dataclass(frozen=True)
class Reset:
    pass


@dataclass(frozen=True)
class SetMode:
    changes: dict[str, Any]  # fields of a Mode


@dataclass(frozen=True)
class Measure:
    against: str | None  # one of accuracy.ANSWERS; None puts the answer away


@dataclass(frozen=True)
class FindBudgets:
    error_mm: float


@dataclass(frozen=True)
class ShowMessage:
    is_good: bool
    words: str


Command = (
    Edit
    | ForBuild
    | Add
    | Throw
    | Load
    | SaveRecording
    | Pause
    | StepForward
    | StepBack
    | Seek
    | Reset
    | SetMode
    | Measure
    | FindBudgets
    | ShowMessage
)


@dataclass(frozen=True)
class BeginEditing:
    """Back to the start, paused, with any new pins written into the scene."""


@dataclass(frozen=True)
class Place:
    name: str
    keys: dict[str, Any]  # of its position, rotation or size


@dataclass(frozen=True)
class PinVertices:
    vertices: dict[str, tuple[int, ...]]  # by body
    pinned: bool


@dataclass(frozen=True)
class Create:
    kind: str  # of spawning.SPAWNS or spawning.PROPS


@dataclass(frozen=True)
class Import:
    path: Path


@dataclass(frozen=True)
class Duplicate:
    name: str


@dataclass(frozen=True)
class Delete:
    name: str


@dataclass(frozen=True)
class ChangeSection:
    """An imported mesh becomes an entry of another section, where it is."""

    name: str
    section: str


@dataclass(frozen=True)
class EndUndoStep:
    """Ends a step of the undo history."""


@dataclass(frozen=True)
class Undo:
    back: bool  # or else redo


@dataclass(frozen=True)
class Save:
    path: Path
    overwrite: bool = False  # even changes on disk that have not been read


@dataclass(frozen=True)
class Reload:
    """If a file of the scene has changed on disk."""


Arranging = Place | PinVertices | Create | Import | Duplicate | Delete | ChangeSection
Editing = Arranging | BeginEditing | EndUndoStep | Undo | Save | Reload


def subject_of(command: object) -> object:
    """What a drag keeps changing, if anything."""
    if isinstance(command, Set):
        return tuple(command.changes)
    return command.name if isinstance(command, Place) else None
