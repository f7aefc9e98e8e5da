"""One scene under one or more methods, with one clock and one hand. A single pane is the case n = 1."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, wait
from typing import Any

import numpy as np

from drapelab.app.session import commands
from drapelab.app.session.pane import Pane
from drapelab.scenes.errors import SceneError
from drapelab.scenes.runtime.run import Moment, Run
from drapelab.scenes.schema.scene import Scene, data_of, with_keys
from drapelab.solver.methods import SOLVERS


def method_of(scene: Scene) -> str:
    return data_of(scene).solver.method


class Panes(list[Pane]):
    """The run that it is given always has one of the panes."""

    def __init__(self, run: Run) -> None:
        self.main = Pane(run)
        super().__init__([self.main])

    def moments(self) -> list[Moment]:
        return [pane.run.moment() for pane in self]

    def restore(self, moments: Sequence[Moment]) -> None:
        """A pane for each. One that already has the method keeps its plots and its compiled plan."""
        methods = [method_of(moment.scene) for moment in moments]
        if methods != [pane.method for pane in self]:
            idle = sorted(self, key=lambda pane: pane is not self.main)
            matches: list[Pane | None] = []
            for method in methods:
                matches.append(match := next((pane for pane in idle if pane.method == method), None))
                idle = [pane for pane in idle if pane is not match]
            if self.main in idle:
                self.main = matches[matches.index(None) if None in matches else 0] = Pane(self.main.run)
            self[:] = [
                match or Pane(self.main.run.twin(at)) for match, at in zip(matches, moments, strict=True)
            ]
        for pane, moment in zip(self, moments, strict=True):
            pane.run.restore(moment)

    def step(
        self, pool: Executor, on_progress: Callable[[float], None], plots: Sequence[str], is_playing: bool
    ) -> None:
        for team in (pane.run.engine.team for pane in self):
            if team:
                team.is_wanted = len(self) == 1  # else the panes have the cores
        if len(self) == 1:
            self.main.step(on_progress, plots, is_playing)
            return
        steps = [pool.submit(pane.step, on_progress, plots, is_playing) for pane in self]
        wait(steps)
        for step in steps:
            step.result()

    def perform(self, edit: commands.Edit) -> None:
        """One that is refused raises SceneError, and changes nothing."""
        engines = [pane.run.engine for pane in self]
        match edit:
            case commands.Set(changes, index):
                self._set(changes, index)
            case commands.UseMethods(methods, sources):
                self._use_methods(methods, sources)
            case commands.Grab(handle, target):
                for engine, row in zip(engines, self._rows(handle), strict=False):
                    engine.grab(row, np.array(target), handle.anchor)
            case commands.Release():
                for engine in engines:
                    engine.release()
            case commands.TogglePin(handle) if rows := self._rows(handle):
                pinned = not engines[0].state.pinned[rows[0]]
                for engine, row in zip(engines, rows, strict=True):
                    engine.set_pinned(row, pinned)
            case commands.Insert(section, keys):
                for pane in self._reference_first():
                    pane.run.add(section, keys)
            case commands.Remove(name):
                for pane in self:
                    pane.run.remove(name)
            case commands.Cut(eye, first, last):
                self._cut(*map(np.array, (eye, first, last)))

    def _reference_first(self) -> list[Pane]:
        """So that a change is refused before any pane has taken it."""
        return sorted(self, key=lambda pane: not SOLVERS[pane.method].converges)

    def _set(self, changes: dict[str, Any], index: int | None) -> None:
        own = None if index is None else self[min(index, len(self) - 1)]
        if own and not all(key.startswith("solver.") for key in changes):
            raise SceneError("Panes differ only in their solver's settings.")
        for pane in self._reference_first():
            if own in (None, pane) or (own and own.method != pane.method and "solver.device" not in changes):
                pane.run.change(changes)

    def _use_methods(self, methods: Sequence[str], sources: Sequence[int]) -> None:
        firsts = {pane.method: pane for pane in reversed(self)}
        chosen = dict(enumerate(self[min(source, len(self) - 1)] for source in sources))
        moments = []
        for index, method in enumerate(methods):
            source = chosen.get(index) or firsts.get(method, self[0])
            moment = source.run.moment()
            if method != source.method:
                moment = moment._replace(scene=with_keys(moment.scene, {"solver.method": method}))
                moment.state.history.clear()
            moments.append(moment)
        self.restore(moments)

    def _rows(self, handle: commands.Handle) -> list[int]:
        """In each pane; none if it is no longer there."""
        return [row for pane in self if (row := pane.row_of(handle)) is not None]

    def _cut(self, eye: np.ndarray, first: np.ndarray, last: np.ndarray) -> None:
        normal = np.cross(first, last)
        inward = np.array([np.cross(normal, first), np.cross(last, normal)]).T

        def within(x: np.ndarray) -> np.ndarray:
            return ((x - eye) @ inward > 0).all(axis=1)

        names = [name for name in data_of(self.main.run.scene).bodies if self.main.run.can_cut(name)]
        if not sum(pane.run.cut(names, eye, normal, within) for pane in self):
            raise SceneError(
                "Nothing was cut. The blade parts ropes, and cloth that is not a grid of springs."
            )
