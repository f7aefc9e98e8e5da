"""What the keys, the pointer and the panel all act on: the session, the camera, and what is on show."""

from typing import Any

import numpy as np

from drapelab.app import commands
from drapelab.app.camera import Camera, Lens
from drapelab.app.comparison import Snapshot
from drapelab.app.pane import Picture
from drapelab.app.picking import pick
from drapelab.app.session import Session
from drapelab.scenes.scene import bundled_names, read_key, source_of
from drapelab.solver.methods import METHODS

_THROWN_FROM = 0.3  # of the way from the eye; any nearer, a ball would fill the view


class Desk:
    def __init__(self, session: Session, snapshot: Snapshot, fine: bool) -> None:
        self.session, self.snapshot = session, snapshot
        self.camera = Camera(snapshot.stage)
        self.panes: list[tuple[Picture, Lens]] = []  # as last drawn
        self.show_panels, self.show_help, self.show_hint, self.fine = True, False, True, fine
        self._plotted: tuple[str, ...] = ("energy", "strain", "residual")
        self.cutting = False  # whether a drag cuts
        self.pointer = np.full(2, -1.0)  # pixels
        self.stroke: np.ndarray | None = None  # where the cut being drawn began
        self._focus = self.methods[0]
        self._compared = self.methods if len(self.methods) > 1 else tuple(METHODS)
        self.scenes = list(dict.fromkeys([*bundled_names(), self.scene]))

    def update(self, snapshot: Snapshot) -> None:
        if snapshot.written is not self.snapshot.written:
            self.camera = Camera(snapshot.stage)
        self.snapshot = snapshot

    def get(self, key: str) -> Any:
        return self.session.expected(key, read_key(self.snapshot.scene, key))

    def set(self, changes: dict[str, Any]) -> None:
        self.session.send(commands.Set(changes), expect=changes)

    @property
    def scene(self) -> str:
        return self.session.expected("scene", source_of(self.snapshot.scene))

    def load(self, scene: str) -> None:
        self.session.send(commands.Load(scene), expect={"scene": scene})

    def turn_scene(self, step: int) -> None:
        self.load(self.scenes[(self.scenes.index(self.scene) + step) % len(self.scenes)])

    @property
    def methods(self) -> tuple[str, ...]:
        return self.session.expected("methods", tuple(picture.method for picture in self.snapshot.pictures))

    def use_methods(self, methods: tuple[str, ...]) -> None:
        if len(methods) > 1:
            self._compared = methods
        else:
            self._focus = methods[0]
        self.session.send(commands.UseMethods(methods), expect={"methods": methods})

    def toggle_comparison(self) -> None:
        if len(self.methods) > 1:
            self.use_methods((self.focus,))
        else:
            self.use_methods(self._compared if self.focus in self._compared else tuple(METHODS))

    @property
    def focus(self) -> str:
        """The method whose settings the panel shows."""
        return self._focus if self._focus in self.methods else self.methods[0]

    @focus.setter
    def focus(self, method: str) -> None:
        self._focus = method

    @property
    def paused(self) -> bool:
        return self.session.expected("paused", self.snapshot.paused)

    def toggle_pause(self) -> None:
        self.session.send(commands.Pause(not self.paused), expect={"paused": not self.paused})

    def step(self, forward: bool) -> None:
        self.session.send(commands.StepForward() if forward else commands.StepBack(), expect={"paused": True})

    def reset(self) -> None:
        self.session.send(commands.Reset())

    @property
    def view(self) -> str:
        return self.session.expected("view", self.snapshot.view)

    def show_view(self, view: str) -> None:
        self.session.send(commands.ShowView(view), expect={"view": view})

    @property
    def shows_contacts(self) -> bool:
        return self.session.expected("contacts", self.snapshot.shows_contacts)

    def toggle_contacts(self) -> None:
        shown = not self.shows_contacts
        self.session.send(commands.ShowContacts(shown), expect={"contacts": shown})

    @property
    def plots(self) -> tuple[str, ...]:
        return self.session.expected("plots", self.snapshot.plots)

    def show_plots(self, names: tuple[str, ...]) -> None:
        self._plotted = names or self._plotted
        self.session.send(commands.ShowPlots(names), expect={"plots": names})

    def toggle_plots(self) -> None:
        self.show_plots(() if self.plots else self._plotted)

    def throw(self) -> None:
        """A ball, at what the pointer is on, or else at the middle of the view."""
        target = self.camera.target
        for picture, lens in (pane for pane in self.panes if pane[1].rect.holds(self.pointer)):
            hit = pick(picture.figures, picture.x, picture.stage, lens, self.pointer, 0.0)
            target = lens.eye + lens.ray(self.pointer) * (hit[0] if hit else lens.distance)
        start = self.camera.eye + (target - self.camera.eye) * _THROWN_FROM
        self.session.send(commands.Throw(tuple(start.tolist()), tuple(target.tolist())))

    def frame_scene(self) -> None:
        """Take in the bodies, wherever they now are, and the colliders."""
        bodies = [picture.body_points() for picture in self.snapshot.pictures]
        self.camera.frame(np.concatenate([*bodies, self.snapshot.pictures[0].stage.outline()]))
