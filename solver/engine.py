"""Steps a model with a method, a frame at a time."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from drapelab.solver.collision.detector import Detector
from drapelab.solver.diagnostics.strain import EdgeStrain, Strain
from drapelab.solver.methods import SOLVERS
from drapelab.solver.methods.base import Budget, Method, Substep
from drapelab.solver.methods.iterates import Iterates
from drapelab.solver.methods.newton.descent import Descent
from drapelab.solver.model.model import Model
from drapelab.solver.model.parameters import Parameters
from drapelab.solver.model.rigid import TURN
from drapelab.solver.model.state import GrabState, State
from drapelab.solver.simd.kernel import native_width
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.team import MOST_THREADS, Team, usable_cores
from drapelab.solver.terms.air import Breeze
from drapelab.solver.terms.contact.term import Contact
from drapelab.solver.terms.grab import held_point, steer_hand, tie_hand
from drapelab.solver.terms.kinematics import Rig, place_colliders
from drapelab.solver.terms.pressure import Balloons
from drapelab.solver.terms.rigid.term import Linkage
from drapelab.solver.terms.tethers import Tethers

if TYPE_CHECKING:
    from drapelab.solver.gpu.device import DeviceArray
    from drapelab.solver.gpu.rows import Frame

# An exploded mesh is often still finite. One that is merely under-solved stretches far only at its pins.
DIVERGED = Strain(largest=1e4, mean=20.0)
_FURTHEST = 1e12  # m: a rigid body past it has blown up
ROWS_A_THREAD = 4500  # with fewer, waking a helper costs more than it saves
TANGLE_PATIENCE = 5  # frames between looks at whether parts that started crossed have come apart


@dataclass(frozen=True)
class Plan:
    """How to step."""

    method: str
    options: Parameters
    budget: Budget
    written_budget: Budget


class _Recording(NamedTuple):
    program: Program
    step: Substep
    rig: Rig


class Engine:
    """After changing the model's materials, colliders or world, call `invalidate`.

    `threads` is the most to use, or None for one a core. While a frame is `resident` on a GPU, asking for
    `state` reads it back. `host_state` is the same object without that, so few of its rows are current.
    """

    device = "cpu"

    def __init__(
        self, model: Model, state: State, plan: Plan, width: int | None = None, threads: int | None = 1
    ) -> None:
        self.model, self.host_state, self.plan = model, state, plan
        self.resident: Frame | None = None
        self.width = width or native_width()
        threads = min(threads or usable_cores(), MOST_THREADS, model.body_rows.stop // ROWS_A_THREAD)
        self.team = Team(threads) if threads > 1 else None
        self.on_kernel: Callable[[str], None] | None = None  # told the name of each kernel as it is readied
        self.on_progress: Callable[[float], None] = lambda _: None  # told the share done of a slow frame
        self.strain = EdgeStrain(model, self.width)
        self.step_seconds = 0.0  # wall time of the latest frame, without compiling
        self.contact_share = 0.0  # of that time
        self.detector, self.linkage, self._tethers = Detector(model), Linkage(model), Tethers(model)
        self._keeps_targets, self._kept_iterates = False, 0
        self._remark: tuple[Substep | None, str] = None, ""
        self._methods: dict[str, Method] = {}
        self._recorded: _Recording | None = None

    @property
    def state(self) -> State:
        return self.host_state

    @property
    def method(self) -> Method:
        if self.plan.method not in self._methods:
            self._methods[self.plan.method] = SOLVERS[self.plan.method](self.model, self.width, self.team)
        return self._methods[self.plan.method]

    def fetch(self) -> None:
        """Bring the state's arrays up to date, for whatever holds views of them."""
        _ = self.state

    def invalidate(self) -> None:
        self._recorded = None

    def keep_targets(self, kept: bool) -> None:
        """For the residual, at the cost of a copy in each substep."""
        if kept != self._keeps_targets:
            self._keeps_targets = kept
            self.invalidate()

    def replan(self, plan: Plan) -> None:
        if plan.method != self.plan.method:
            self.state.history.clear()
        self.plan = plan
        self.invalidate()

    def snapshot(self) -> State:
        """To `restore`. Until then it may lack its rows."""
        return self.host_state.copy()

    def restore(self, snapshot: State) -> None:
        self.host_state = snapshot.copy()
        self.invalidate()

    def prepare(self) -> Substep:
        """Record the substep for the current settings, compiling any kernel that is new."""
        return self._record().step

    def _record(self) -> _Recording:
        if self._recorded is None:
            model, state, plan, h = self.model, self.state, self.plan, self.plan.budget.h
            state.x[:, 3] = model.inverse_masses(state.pinned)
            self.linkage.load(state, tie_hand(model, state, h))
            program = Program(self.width, self.on_kernel, self.team.members if self.team else 1)
            if place_colliders(model, state) or state.intersecting is None:
                state.intersecting = None
                self.detector.load(state)
                state.intersecting = self.detector.examine(program, state)
            rig, breeze = Rig(model, state, plan.budget.substeps, h), Breeze(model, state, h)
            contact, balloons = Contact(model, state, h, self.detector), Balloons(model, state, h)
            systems = contact, self.linkage, balloons, self._tethers, breeze
            targets = allocate(state.x.shape) if self._keeps_targets else None
            kept = targets, Iterates(state.x, self._kept_iterates)
            step = Substep(state, *systems, plan.budget, plan.written_budget, plan.options, *kept)
            self._record_substep(program, step, rig)
            self._recorded = _Recording(program, step, rig)
        return self._recorded

    def _record_substep(self, program: Program, step: Substep, rig: Rig) -> None:
        step.breeze.record(program)
        rig.record(program)
        self.method.record(program, step)
        program.run(0)  # loads the replay loop, so that the first frame is timed without it

    def step(self) -> bool:
        """Advance one frame. If it diverges, keep the frame before and return False."""
        self.prepare()
        good = self.snapshot()
        if not self._attempt(good, self._run_frame):
            self.restore(good)
            return False
        state = self.host_state
        for store in (self.detector, self.linkage):
            store.save(state)
        state.frame, state.time = state.frame + 1, state.time + 1 / self.plan.budget.fps
        if state.intersecting and state.frame % TANGLE_PATIENCE == 0:
            tangled = self.detector.examine(Program(self.width), state)
            if tangled != state.intersecting:
                state.intersecting = tangled
                self.invalidate()
        return True

    def _attempt(self, good: State, run: Callable[[], None]) -> bool:
        """Again, with more room, for as long as the contacts overflow. Returns whether it ended soundly."""
        try:
            run()
        except BaseException:  # such as Ctrl-C between two substeps
            self.restore(good)
            raise
        stores = self.detector, self.linkage
        while (full := [store for store in stores if store.fault]) and all(store.grow() for store in full):
            self.restore(good)
            run()
        return not full and self._is_sound()

    def dissect(self, most: int) -> tuple[list[np.ndarray], np.ndarray | None]:
        """The next substep's first iterates, and where it ends unless it diverges. The state stays."""
        self.prepare()
        good, self._kept_iterates = self.state.copy(), most
        self.invalidate()
        try:
            is_sound = self._attempt(good, lambda: self._run_frame(substeps=1))
            return self.prepare().iterates.kept, self.state.x[:, :3].copy() if is_sound else None
        finally:
            self._kept_iterates = 0
            self.restore(good)

    def settle(self, tolerance: float) -> bool:
        """Go to the equilibrium nearby, and stop. If there is none, stay as before and return False."""
        obstacles, state, good = self.prepare().contact.obstacles, self.state, self.state.copy()
        state.before[:] = state.x
        descent = Descent(self.model, state, obstacles, np.inf, Program(self.width, self.on_kernel))
        if not descent.solve(tolerance, self.on_progress):
            self.restore(good)
            return False
        state.before[:], state.v[:], state.intersecting, state.pairs = state.x, 0, None, state.pairs[:0]
        state.history.clear()
        self.invalidate()
        return True

    def edge_strain(self) -> Strain:
        return self.strain.measure(self.host_state.x)

    def _is_sound(self) -> bool:
        strain, rigids = self.edge_strain(), self.host_state.x[self.model.lane_rows.stop :, :3]
        in_shape = strain.largest < DIVERGED.largest and strain.mean < DIVERGED.mean
        return in_shape and bool(np.abs(rigids).max(initial=0) < _FURTHEST)

    def _run_frame(self, substeps: int | None = None) -> None:
        program, step, rig = self._record()
        rig.plan_frame(steer_hand(self.model, self.state, self.plan.budget.fps))
        step.breeze.plan_frame()
        if substeps:
            fps = 1 / (substeps * step.budget.h)
            step = replace(step, budget=step.budget._replace(fps=fps, substeps=substeps))
        started = time.perf_counter()
        self.contact_share = self.method.run(program, step, self.on_progress)
        self.step_seconds = time.perf_counter() - started

    def remarks(self) -> list[str]:
        """What the user should know about the current settings and state."""
        step = self.prepare()
        if self._remark[0] is not step:  # it can take a pass over the elements
            self._remark = step, self.method.remark(step)
        remarks = self._remark[1], self.detector.remark(step.state), self._tethers.remark(step.state)
        return [remark for remark in remarks if remark]

    def surface(self, key: Any, paint: np.ndarray, *shape: Any) -> "DeviceArray":
        """A surface's vertices in the `resident` frame."""
        raise NotImplementedError

    def contact_points(self) -> np.ndarray:
        """(contacts, 3) m"""
        self.fetch()
        points = self.prepare().contact.points(Program(self.width, self.on_kernel))
        return np.concatenate([points, self.linkage.points()])

    def set_pinned(self, particles: np.ndarray | int, pinned: bool) -> None:
        state = self.state
        state.pinned[particles] = pinned
        state.v[state.pinned] = 0
        state.v[[rigid.first + TURN for rigid in self.model.rigids if state.pinned[rigid.first]]] = 0
        state.stop_steering(particles)
        if np.any(np.greater(particles, self.model.spare)):
            state.forget_ties()
        self.invalidate()

    def steer(self, particles: np.ndarray, goals: np.ndarray) -> None:
        """Pin particles, and take them to their goals over the next frame."""
        state = self.state
        if not np.isin(particles, state.steered).all():
            self.set_pinned(particles, True)
        state.steered, newest = np.unique(np.append(particles, state.steered), return_index=True)
        state.goals = np.vstack([goals, state.goals])[newest]

    def grab(self, particle: int, target: np.ndarray, anchor: ArrayLike = (0, 0, 0)) -> None:
        """Take hold of a particle, a collider's origin or a point of a rigid body, or move the hand."""
        state, grab = self.host_state, GrabState(particle, np.array(target, float), np.array(anchor, float))
        if state.grab is None or state.grab.particle != particle or (state.grab.anchor != grab.anchor).any():
            self.release()
            state.stop_steering(particle)
            state.x[self.model.hand.first, :3] = held_point(self.model, state.x, grab)
        state.grab = grab

    def release(self) -> None:
        self.state.grab = None
        self.state.v[self.state.pinned] = self.state.v[self.model.hand.first] = 0
        self.invalidate()
