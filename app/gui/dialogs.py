"""The window's dialogs, by name."""

from pathlib import Path

from drapelab.app import commands, recording
from drapelab.app.desk import Desk
from drapelab.app.gui.file_dialog import FileDialog, Request
from drapelab.app.gui.widgets import Widgets


class Dialogs:
    def __init__(self, widgets: Widgets, desk: Desk) -> None:
        self._desk, self._files = desk, FileDialog(widgets)
        desk.ask = self.open

    @property
    def is_open(self) -> bool:
        return self._files.is_open

    def open(self, name: str) -> None:
        send, stem = self._desk.session.send, Path(self._desk.scene).stem
        hint = "The scene and your gestures. Open it with `drapelab FILE` to watch it again."
        self._files.open(
            Request(
                "Save a recording",
                (recording.SUFFIX,),
                lambda path: send(commands.SaveRecording(path)),
                stem,
                hint,
            )
        )

    def draw(self) -> None:
        self._files.draw()
