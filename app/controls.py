"""What the pointer and the keys do to the scene. Pointer positions are pixels from the top left."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from pyglet.window import key, mouse

from drapelab.app import arranger, commands
from drapelab.app.camera import Lens
from drapelab.app.desk import TOOLS, Desk
from drapelab.app.picking import pick
from drapelab.app.picture import Picture
from drapelab.app.views import VIEWS
from drapelab.solver.methods import SOLVERS

_SLACK = 9  # points by which a click may miss a body
_ORBIT = 0.3  # degrees a point
_ZOOM, _REACH = 0.9, 1.03  # distance of the camera, and of the hand, after a notch of the wheel
_STEEP = 45  # degrees of pitch
REPEATING = (key.PERIOD, key.COMMA)


@dataclass
class _Hold:
    build: int
    handle: commands.Handle
    pane: int
    solid: bool  # whether it is a collider
    offset: np.ndarray  # pixels from the pointer to the vertex, kept so that a click alone moves nothing
    anchor: np.ndarray  # a point of the plane that the hand moves in
    sent: tuple[float, ...] = ()


def _toggle(desk: Desk, name: str) -> None:
    setattr(desk, name, not getattr(desk, name))


def _escape(desk: Desk) -> None:
    desk.show_help = desk.cutting = False
    desk.choose(iteration=None)  # any command also stops slow work


def _take_tool(desk: Desk, tool: str) -> None:
    desk.tool = tool


def _next_view(desk: Desk) -> None:
    names = list(VIEWS)
    desk.choose(view=names[(names.index(desk.mode.view) + 1) % len(names)])


KEYS: dict[int, Callable[[Desk], None]] = {
    key.SPACE: Desk.toggle_pause,
    key.P: Desk.toggle_pause,
    key.PERIOD: partial(Desk.step, forward=True),
    key.COMMA: partial(Desk.step, forward=False),
    key.R: Desk.reset,
    key.F: Desk.frame_scene,
    key.BRACKETLEFT: partial(Desk.turn_scene, step=-1),
    key.BRACKETRIGHT: partial(Desk.turn_scene, step=1),
    key.C: Desk.toggle_comparison,
    key.V: _next_view,
    key.X: partial(Desk.toggle, name="contacts"),
    key.O: partial(Desk.toggle, name="overlay"),
    key.E: partial(Desk.measure, against="frame"),
    key.M: Desk.toggle_microscope,
    key.HOME: Desk.rewind,
    key.G: Desk.toggle_plots,
    key.B: Desk.throw,
    key.K: partial(_toggle, name="cutting"),
    key.T: Desk.toggle_editing,
    key.F12: lambda desk: desk.ask("screenshot"),
    key.TAB: partial(_toggle, name="show_panels"),
    key.F1: partial(_toggle, name="show_help"),
    key.ESCAPE: _escape,
    **{
        first + index: partial(Desk.use_only, method=method)
        for first in (key._1, key.NUM_1)
        for index, method in enumerate(SOLVERS)
    },
}
_EDITING_KEYS: dict[int, Callable[[Desk], None]] = {
    **{
        each: KEYS[each]
        for each in (key.SPACE, key.P, key.T, key.F, key.V, key.TAB, key.F1, key.F12, key.ESCAPE)
    },
    key.DELETE: Desk.delete,
    key.BACKSPACE: Desk.delete,
    **{key._1 + index: partial(_take_tool, tool=tool) for index, tool in enumerate(TOOLS)},
}
# With Ctrl or Cmd, and with Shift or without.
_SHORTCUTS: dict[tuple[int, bool], Callable[[Desk], None]] = {
    (key.O, False): lambda desk: desk.ask("open"),
    (key.S, False): lambda desk: desk.ask("save"),
    (key.S, True): lambda desk: desk.ask("save as"),
    (key.E, False): lambda desk: desk.ask("export"),
    (key.D, False): Desk.duplicate,
    (key.Z, False): partial(Desk.undo, back=True),
    (key.Z, True): partial(Desk.undo, back=False),
    (key.Y, False): partial(Desk.undo, back=False),
}


def action_for(desk: Desk, symbol: int, modifiers: int) -> Callable[[Desk], None] | None:
    if modifiers & (key.MOD_CTRL | key.MOD_COMMAND):
        return _SHORTCUTS.get((symbol, bool(modifiers & key.MOD_SHIFT)))
    return None if modifiers & key.MOD_ALT else (_EDITING_KEYS if desk.editing else KEYS).get(symbol)


class Pointer:
    """A drag belongs to the button and the pane that began it."""

    def __init__(self, desk: Desk, scale: float) -> None:
        self._desk, self._scale = desk, scale
        self._at = np.zeros(2)
        self._button: int | None = None
        self._drag: Callable[[np.ndarray], None] | None = None
        self._hold: _Hold | None = None
        self._blade: Lens | None = None  # of the pane that a cut is being drawn in
        self._finish: Callable[[], None] | None = None  # what letting go does, while editing

    @property
    def dragging(self) -> bool:
        return self._button is not None

    def press(self, at: np.ndarray, button: int, modifiers: int) -> None:
        desk = self._desk
        under = [index for index, (_, lens) in enumerate(desk.panes) if lens.rect.holds(at)]
        if self.dragging or not under:
            return
        desk.focus = desk.focus if desk.focus in under else under[0]  # overlaid panes are all under it
        picture, lens = desk.panes[min(desk.focus, len(desk.panes) - 1)]
        self._at, self._button = at, button
        if button != mouse.LEFT or modifiers & key.MOD_SHIFT:
            self._drag = partial(self._pan, lens)
            return
        if desk.editing:
            self._arrange(picture, lens, at, bool(modifiers & (key.MOD_CTRL | key.MOD_COMMAND)))
            return
        if desk.cutting:
            self._blade, desk.stroke, desk.pointer = lens, at, at
            return
        ground = bool(modifiers & key.MOD_ALT)
        depth, row = pick(
            picture.figures, picture.x, picture.stage, lens, at, _SLACK * self._scale, ground
        ) or (0, -1)
        piece = next((piece for piece in picture.stage.pieces if piece.prop.first == row), None)
        solid, pinning = bool(piece and not piece.is_rigid), modifiers & (key.MOD_CTRL | key.MOD_COMMAND)
        if row < 0 or (solid and pinning):
            self._drag = self._orbit
            return
        point = lens.eye + lens.ray(at) * depth if piece and piece.is_rigid else picture.x[row]
        handle = picture.handle(row, point)
        if pinning:
            desk.session.send(commands.Aimed(desk.snapshot.build, commands.TogglePin(handle)))
        else:
            self._hold = _Hold(
                desk.snapshot.build, handle, desk.focus, solid, lens.project(point)[0] - at, point
            )
            desk.show_hint = False

    def _orbit(self, moved: np.ndarray) -> None:
        self._desk.camera.orbit(moved * _ORBIT / self._scale)

    def _arrange(self, picture: Picture, lens: Lens, start: np.ndarray, toggling: bool) -> None:
        desk, slack = self._desk, _SLACK * self._scale
        pinned = {"pin": True, "unpin": False}.get(desk.tool)

        def finish() -> None:
            if np.linalg.norm(self._at - start) > slack / 2:
                if pinned is not None:
                    arranger.pin_box(desk, picture, lens, np.array([start, self._at]), pinned)
            elif toggling or pinned is not None:
                arranger.pin_one(desk, picture, lens, start, slack, None if toggling else pinned)
            else:
                arranger.choose(desk, picture, lens, start, slack)

        self._finish, desk.pointer = finish, start
        self._drag, desk.stroke = (self._orbit, None) if pinned is None else (None, start)

    def move(self, at: np.ndarray) -> None:
        moved, self._at, self._desk.pointer = at - self._at, at, at
        if self._drag:
            self._drag(moved)

    def release(self, button: int | None = None) -> None:
        """Of any button, if none is given."""
        if button in (None, self._button):
            if self._hold:
                self._desk.session.send(commands.Release())
            if self._finish and button is not None:
                self._finish()
            self._finish_cut(button is not None)
            self._button = self._drag = self._hold = self._finish = None

    def _finish_cut(self, wanted: bool) -> None:
        desk, start = self._desk, self._desk.stroke
        if wanted and desk.cutting and self._blade and start is not None and (start != self._at).any():
            rays = self._blade.eye, self._blade.ray(start), self._blade.ray(self._at)
            desk.session.send(commands.Cut(*(tuple(ray.tolist()) for ray in rays)))
        self._blade = desk.stroke = None

    def scroll(self, notches: float) -> None:
        if self._hold:
            eye = self._desk.camera.eye
            self._hold.anchor = eye + (self._hold.anchor - eye) * _REACH**notches
        else:
            self._desk.camera.zoom(_ZOOM**notches)

    def _pan(self, lens: Lens, moved: np.ndarray) -> None:
        self._desk.camera.target -= moved * (1, -1) * lens.pixel_size * lens.distance @ lens.axes[:2]

    def pull(self) -> None:
        """Move the hand to the pointer. Once a frame is enough, however often the mouse reports."""
        if (hold := self._hold) is None:
            return
        desk = self._desk
        picture, lens = desk.panes[min(hold.pane, len(desk.panes) - 1)]
        # An upright plane, unless seen from above: a leaning one would lift a hem into its table.
        facing = lens.axes[2] * (1, abs(desk.camera.pitch) > _STEEP, 1)
        ray = lens.ray(self._at + hold.offset)
        depth = (lens.eye - hold.anchor) @ facing / max(-ray @ facing, 0.1)
        point = lens.eye + ray * depth
        target = tuple((point if hold.solid else picture.stage.clear_of_solids(lens.eye, point)).tolist())
        if target != hold.sent:
            hold.sent = target
            desk.session.send(commands.Aimed(hold.build, commands.Grab(hold.handle, target)))
