"""Everything that the user can do to a scene. Commands are plain data, applied between frames.

Edits are the commands that change the motion. They go on the timeline, and recordings store their fields by
name, so those names are part of the file format.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from pydantic import Field

MOST_PANES = 4
RawValue: TypeAlias = Any  # a value of TOML or JSON, such as a scene's key, that has not been checked yet
RawTable = dict[str, RawValue]

Point = Annotated[tuple[float, ...], Field(min_length=3, max_length=3)]
Index = Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class Set:
    """Changes keys of the scene."""

    changes: RawTable  # dotted keys, as for --set
    pane: Index | None = None  # if given, other panes with the same method keep their values


@dataclass(frozen=True)
class UseMethods:
    """Gives each method a pane.

    Each continues from its pane in `sources`, or else from one with its method.
    """

    methods: Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_PANES)]
    sources: tuple[Index, ...] = ()


@dataclass(frozen=True)
class Handle:
    """A place on a body or a collider.

    It goes by name and not by row, because each pane tears differently.
    """

    name: str
    vertex: Index = 0
    root: Index = 0  # the vertex's number before any tear, for panes that lack this copy of it
    anchor: Point = (0.0, 0.0, 0.0)  # on a rigid body, in its own axes


@dataclass(frozen=True)
class Grab:
    """Grabs a handle in every pane, or moves the grab's target (m)."""

    handle: Handle
    target: Point


@dataclass(frozen=True)
class Release:
    """Ends the grab."""


@dataclass(frozen=True)
class TogglePin:
    """Pins a free vertex or rigid body, or frees a pinned one."""

    handle: Handle


@dataclass(frozen=True)
class Insert:
    """Adds an entry to a section of the running scene."""

    section: str
    keys: RawTable


@dataclass(frozen=True)
class Remove:
    """Removes an entry from the running scene, with its joints."""

    name: str


@dataclass(frozen=True)
class Cut:
    """Cuts the cloth and ropes in the fan between two rays from the eye."""

    eye: Point
    first: Point
    last: Point


Gesture = Grab | Release | TogglePin | Insert | Remove | Cut
Edit = Set | UseMethods | Gesture


@dataclass(frozen=True)
class ForBuild:
    """Wraps a gesture that names a vertex. It is dropped if the scene has been rebuilt since `build`."""

    build: int
    gesture: Grab | TogglePin


@dataclass(frozen=True)
class Add:
    """Drops a new body into the running scene."""

    kind: str  # a key of spawning.BODY_KINDS


@dataclass(frozen=True)
class Throw:
    """Throws a ball from one point at another."""

    start: Point
    target: Point


@dataclass(frozen=True)
class Load:
    """Opens another scene or a recording."""

    source: str  # a bundled name, a path, or the source of the scene that the comparison began with


@dataclass(frozen=True)
class SaveRecording:
    """Writes the timeline to a recording."""

    path: Path


@dataclass(frozen=True)
class Pause:
    """Pauses or resumes the stepping."""

    paused: bool


@dataclass(frozen=True)
class Step:
    """Pauses, and steps one frame forward or back."""

    forward: bool


@dataclass(frozen=True)
class Seek:
    """Pauses, and goes to the nearest frame that the timeline has kept."""

    frame: int


@dataclass(frozen=True)
class Reset:
    """Starts the scene again, with its latest settings and bodies."""


@dataclass(frozen=True)
class SetMode:
    """Changes the display options."""

    changes: RawTable  # fields of a Mode


@dataclass(frozen=True)
class Measure:
    """Measures each pane's error against the reference."""

    against: str | None  # one of accuracy.ERROR_MEASURES; None hides the measurement


@dataclass(frozen=True)
class FindBudgets:
    """Gives each method its cheapest budget whose error over one frame is within `error_mm`."""

    error_mm: float


@dataclass(frozen=True)
class ShowMessage:
    """Shows a sentence in the window, as a warning unless `is_good`."""

    is_good: bool
    words: str


Playback = Pause | Step | Seek | Reset
Analysing = SetMode | Measure | FindBudgets
Command = Edit | ForBuild | Add | Throw | Load | SaveRecording | Playback | Analysing | ShowMessage


@dataclass(frozen=True)
class BeginEditing:
    """Goes back to the start, paused, and writes any new pins into the scene."""


@dataclass(frozen=True)
class Place:
    """Moves, turns or resizes an entry."""

    name: str
    keys: RawTable  # of its position, rotation or size


@dataclass(frozen=True)
class PinVertices:
    """Pins or unpins vertices in the scene itself, and not only in the running state."""

    vertices: dict[str, tuple[int, ...]]  # by body
    pinned: bool


@dataclass(frozen=True)
class Create:
    """Adds a body or a collider to the scene, and starts it again."""

    kind: str  # a key of spawning.BODY_KINDS or spawning.COLLIDER_KINDS


@dataclass(frozen=True)
class Import:
    """Adds a mesh file to the scene."""

    path: Path


@dataclass(frozen=True)
class Duplicate:
    """Adds a copy of an entry beside it."""

    name: str


@dataclass(frozen=True)
class Delete:
    """Removes an entry from the scene, and starts it again."""

    name: str


@dataclass(frozen=True)
class ChangeSection:
    """Uses an imported mesh as another kind of entry, such as a collider, in the same place."""

    name: str
    section: str


@dataclass(frozen=True)
class EndUndoStep:
    """Ends a drag, so that the next change is undone separately."""


@dataclass(frozen=True)
class Undo:
    """Undoes the latest change of the scene, or redoes it."""

    back: bool  # False to redo


@dataclass(frozen=True)
class Save:
    """Writes the scene to a TOML file."""

    path: Path
    overwrite: bool = False  # even over changes on disk that have not been read


@dataclass(frozen=True)
class Reload:
    """Reads the scene again, if one of its files has changed on disk."""


Arranging = Place | PinVertices | Create | Import | Duplicate | Delete | ChangeSection
Editing = Arranging | BeginEditing | EndUndoStep | Undo | Save | Reload


def subject_of(command: object) -> object:
    """Returns what a command changes, so that the many commands of one drag make one undo step; or None."""
    if isinstance(command, Set):
        return tuple(command.changes)
    return command.name if isinstance(command, Place) else None
