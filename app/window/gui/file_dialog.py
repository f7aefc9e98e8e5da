"""A dialog that chooses a file to open or to write. It needs nothing from the desktop."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from drapelab.app.render.text import strong, text
from drapelab.app.render.theme import px
from drapelab.app.view import colours
from drapelab.app.window.gui.widgets import Widgets, modal

_MARKS = icons.ICON_FA_FOLDER, icons.ICON_FA_FILE


@dataclass(frozen=True)
class Request:
    """What a file dialog asks for, and what to do with the path."""

    title: str
    suffixes: tuple[str, ...]  # a name without one of them gets the first
    then: Callable[[Path], None]
    name: str | None = None  # the name to suggest for writing; None to open a file
    hint: str = ""
    options: Callable[[], str] | None = None  # draws more controls, and gives the suffix that they choose
    first_file: Callable[[Path], Path] = Path  # what a name would overwrite


class FileDialog:
    """A modal list of a folder's files, with a box for a name."""

    def __init__(self, widgets: Widgets) -> None:
        self._widgets, self.folder = widgets, Path.cwd()
        self._request: Request | None = None
        self._entries = [(False, "..")]  # whether each is a file, and its name
        self._confirmed: Path | None = None  # a file that the user has been told will be replaced

    @property
    def is_open(self) -> bool:
        return self._request is not None

    def close(self) -> None:
        self._request = None

    def open(self, request: Request, folder: Path | None) -> None:
        self._request, self._name, self._wants_focus = request, request.name or "", True
        self._enter(folder or self.folder, request)

    def _enter(self, folder: Path, request: Request) -> None:
        self._warning, self._confirmed = "", None
        try:
            with os.scandir(folder) as found:
                entries = [(not each.is_dir(), each.name) for each in found if not each.name.startswith(".")]
        except OSError as error:
            self._warning = f"{folder} cannot be read: {error.strerror}"
            return
        listed = [each for each in entries if not each[0] or each[1].lower().endswith(request.suffixes)]
        self.folder = folder
        self._entries = [(False, ".."), *sorted(listed, key=lambda e: (e[0], e[1].casefold()))]

    def _listing(self, request: Request) -> bool:
        """Draws the folder's entries. Returns whether a file was chosen, by a second click on it."""
        rows = [(f"file/{n}", f"{_MARKS[is_file]}  {n}", n == self._name) for is_file, n in self._entries]
        index = self._widgets.listing("files", rows, min(px(260), imgui.get_io().display_size.y * 0.4))
        clicked = None if index is None else self._entries[index]
        if clicked and clicked[0]:
            is_second, self._name = clicked[1] == self._name, clicked[1]
            return is_second
        if clicked:
            self._enter((self.folder / clicked[1]).resolve(), request)
        return False

    def _submit(self, request: Request, suffix: str) -> Path | None:
        """Returns the path that was typed, or None if it is a folder or needs a warning first."""
        path = self.folder / os.path.expanduser(self._name.strip().strip("\"'"))  # noqa: PTH111
        if os.path.isdir(path):  # noqa: PTH112 (pathlib's raises on an overlong name)
            self._name, self._wants_focus = request.name or "", True
            self._enter(path.resolve(), request)
            return None
        is_writing = request.name is not None
        if is_writing and not path.name.lower().endswith(request.suffixes):
            path = path.with_name(path.name + suffix)
        if not is_writing and not os.path.lexists(path):
            self._warning = f"There is no {path.name} in {path.parent}."
        elif is_writing and os.path.lexists(taken := request.first_file(path)) and path != self._confirmed:
            self._warning, self._confirmed = f"{taken.name} exists. Save again to replace it.", path
        else:
            return path
        self._wants_focus = True
        return None

    def draw(self) -> None:
        if (request := self._request) is None:
            return
        with modal("file dialog", px(560)) as close:
            flags = imgui.FocusedFlags_
            is_on_top = imgui.is_window_focused(flags.child_windows | flags.no_popup_hierarchy)
            strong(request.title, size=20)
            text(str(self.folder), colours.FAINT, wrap=0)
            chosen = self._listing(request)
            if self._wants_focus:
                imgui.set_keyboard_focus_here()
            entered, self._name = self._widgets.line("file name", self._name, "A name, or a whole path")
            self._wants_focus = False
            suffix = request.options() if request.options else request.suffixes[0]
            if note := self._warning or request.hint:
                text(note, colours.WARNING if self._warning else colours.FAINT, wrap=0)
            verb = "Open" if request.name is None else "Save"
            chosen |= entered | self._widgets.button("choose", verb, "", px(90), on=True)
            imgui.same_line()
            cancelled = self._widgets.button("cancel", "Cancel", "", px(90))
            cancelled |= is_on_top and imgui.is_key_pressed(imgui.Key.escape)  # else Esc is for an open menu
            path = self._submit(request, suffix) if chosen and not cancelled else None
            if path or cancelled:
                self._request = None
                close()
        if path:
            request.then(path)
