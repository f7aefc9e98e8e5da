"""The edits of a run by frame, and its recent states, so that it can be rewound and replayed."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from drapelab.app.session import commands
from drapelab.scenes.errors import SceneError
from drapelab.scenes.runtime.run import Checkpoint
from drapelab.scenes.schema.editing import with_entry, without_entry
from drapelab.scenes.schema.scene import Scene, with_keys

REWIND_FRAMES = 3600
REWIND_BYTES = 256 << 20
MAX_EDITS = 200_000  # an hour of unbroken dragging
_ONE_GESTURE = 15  # frames between two edits that the bar draws as one

Entry = tuple[int, commands.Edit]  # applied when that many frames have passed


class Extent(NamedTuple):
    """What the timeline's bar draws, in frames."""

    first: int
    end: int
    kept: tuple[int, int]  # the range that can be rewound to; the first frame always can
    gestures: tuple[tuple[int, int], ...]


def _surviving_part(later: commands.Edit, edit: commands.Edit) -> commands.Edit | None:
    """Returns what is left of a later edit when a new one is made before it, after a rewind.

    A new setting overrides later changes of the same key, and a new gesture drops everything later.
    """
    match edit, later:
        case commands.UseMethods(), commands.UseMethods():
            return None
        case commands.Set(), commands.Set() if edit.pane in (None, later.pane):
            rest = {key: value for key, value in later.changes.items() if key not in edit.changes}
            return replace(later, changes=rest) if rest else None
    return None if isinstance(edit, commands.Gesture) else later


class Timeline:
    """The edits and the kept frames of one run.

    Edits up to the current frame have been applied. Those after it are still to be replayed.
    """

    def __init__(self, first: int, rewinds: bool = True) -> None:
        self.first = self.end = first
        self.entries: list[Entry] = []
        self._applied, self._rewinds = 0, rewinds
        self._kept: dict[int, tuple[list[Checkpoint], int]] = {}  # the panes before each step, and bytes
        self._bytes = 0
        self._gestures: list[tuple[int, int]] = []

    def load(self, entries: list[Entry], end: int) -> None:
        """Takes a recording's edits, all still to be replayed."""
        self.entries, self.end = list(entries), end
        for frame, edit in entries:
            if isinstance(edit, commands.Gesture):
                self._mark(frame)

    def _mark(self, frame: int) -> None:
        """Notes a gesture for the bar, joining it to the one before if that is close."""
        while self._gestures and self._gestures[-1][0] > frame:
            self._gestures.pop()
        goes_on = self._gestures and frame - self._gestures[-1][1] <= _ONE_GESTURE
        self._gestures.append((self._gestures.pop()[0] if goes_on else frame, frame))

    def record(self, frame: int, edit: commands.Edit) -> None:
        """Adds an edit at the current frame.

        The frames kept from here on are dropped, since they are now wrong.
        """
        later = [(at, _surviving_part(old, edit)) for at, old in self.entries[self._applied :]]
        self.entries[self._applied :] = [(frame, edit), *((at, left) for at, left in later if left)]
        self._applied += 1
        for stale in [at for at in self._kept if at >= frame]:
            self._drop(stale)
        if isinstance(edit, commands.Gesture):
            self.end = frame
            self._mark(frame)

    def due(self, frame: int) -> Iterator[commands.Edit]:
        """Yields the edits to replay on reaching a frame."""
        self.end = max(self.end, frame)
        while self._applied < len(self.entries) and self.entries[self._applied][0] <= frame:
            self._applied += 1
            yield self.entries[self._applied - 1][1]

    @property
    def pending(self) -> list[commands.Edit]:
        return [edit for _, edit in self.entries[self._applied :]]

    def final_scene(self, scene: Scene) -> Scene:
        """Returns the scene as the pending edits will leave it, apart from its solver settings."""
        changes: dict[str, object] = {}
        for edit in [*self.pending, None]:
            if isinstance(edit, commands.Set):  # a drag makes hundreds, so they are checked together
                own = {key: value for key, value in edit.changes.items() if not key.startswith("solver.")}
                if own.keys() <= changes.keys():
                    changes |= own
                    continue
            elif not isinstance(edit, commands.Insert | commands.Remove | None):
                continue
            with suppress(SceneError):
                scene = with_keys(scene, changes) if changes else scene
            changes = own if isinstance(edit, commands.Set) else {}
            with suppress(SceneError):
                if isinstance(edit, commands.Insert):
                    scene = with_entry(scene, edit.section, edit.keys)[0]
                elif isinstance(edit, commands.Remove):
                    scene = without_entry(scene, edit.name)
        return scene

    def _drop(self, frame: int) -> None:
        self._bytes -= self._kept.pop(frame, (None, 0))[1]

    def forget_frames(self) -> None:
        self._kept, self._bytes = {}, 0

    def keep(self, frame: int, checkpoints: list[Checkpoint]) -> None:
        """Stores a frame for rewinding.

        Past the limits, the furthest from it are dropped, but never the first.
        """
        if not self._rewinds:
            return
        self._drop(frame)
        self._kept[frame] = checkpoints, (size := sum(checkpoint.nbytes for checkpoint in checkpoints))
        self._bytes += size
        while len(self._kept) > 2 and (self._bytes > REWIND_BYTES or len(self._kept) > REWIND_FRAMES):
            low, high = self._range()
            self._drop(low if frame - low > high - frame else high)

    def _range(self) -> tuple[int, int]:
        others = self._kept.keys() - {self.first}
        return min(others, default=self.first), max(others, default=self.first)

    def has(self, frame: int) -> bool:
        return frame in self._kept

    def seek(self, frame: int) -> list[Checkpoint]:
        """Moves to the nearest kept frame, and returns each pane's state there."""
        nearest = frame if self.has(frame) else min(self._kept, key=lambda at: abs(at - frame))
        self._applied = bisect_right(self.entries, nearest, key=lambda entry: entry[0])
        return self._kept[nearest][0]

    def extent(self, frame: int) -> Extent:
        low, high = self._range()
        return Extent(self.first, self.end, (min(low, frame), max(high, frame)), tuple(self._gestures))
