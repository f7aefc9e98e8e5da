"""Steps a model with a method, a frame at a time."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from drapelab.solver.contact.detector import Detector
from drapelab.solver.contact.system import Contact
from drapelab.solver.elements.attachment import Attachment
from drapelab.solver.lanes.kernel import native_width
from drapelab.solver.lanes.program import Program
from drapelab.solver.materials import Cord
from drapelab.solver.methods import METHODS
from drapelab.solver.methods.base import Budget, Load, Method, Substep
from drapelab.solver.model import Batch, Body, Model
from drapelab.solver.parameters import Parameters
from drapelab.solver.rig import Rig, place_colliders
from drapelab.solver.state import Grab, State
from drapelab.solver.strain import EdgeStrain, Strain

# An exploded mesh is often still finite. One that is merely under-solved stretches far only at its pins.
DIVERGED = Strain(largest=1e4, mean=20.0)
GRAB_FREQUENCY = 40.0  # rad/s at which a whole body would bounce on the hand's spring
GRAB_SLACK = 0.1  # share by which the hand's damper may soften its spring
GRAB_REACH = 0.08  # of a body's size: the hand runs no further ahead, which caps its force
DRAG_STRIDE = 0.03  # of the largest body's size: the furthest that a dragged collider moves in a frame
TANGLE_PATIENCE = 5  # frames between looks at whether parts that started crossed have come apart


@dataclass(frozen=True)
class Plan:
    """How to step."""

    method: str
    options: Parameters
    budget: Budget
    written_budget: Budget


def _limited(vector: np.ndarray, length: float) -> np.ndarray:
    return vector * length / max(float(np.linalg.norm(vector)), length)


class Engine:
    """After changing the model's materials, colliders or world, call `invalidate`."""

    def __init__(self, model: Model, state: State, plan: Plan, width: int | None = None) -> None:
        self.model, self.state, self.plan = model, state, plan
        self.width = width or native_width()
        self.on_kernel: Callable[[str], None] | None = None  # told the name of each kernel as it is readied
        self.strain = EdgeStrain(model, self.width)
        self.step_seconds = 0.0  # wall time of the latest frame, without compiling
        self.contact_share = 0.0  # of that time
        self.detector = Detector(model)
        self._remark: tuple[Substep | None, str] = None, ""
        self._methods: dict[str, Method] = {}
        self._recorded: tuple[Program, Substep, Rig] | None = None

    @property
    def method(self) -> Method:
        if self.plan.method not in self._methods:
            self._methods[self.plan.method] = METHODS[self.plan.method](self.model, self.width)
        return self._methods[self.plan.method]

    def invalidate(self) -> None:
        self._recorded = None

    def replan(self, plan: Plan) -> None:
        if plan.method != self.plan.method:
            self.state.history.clear()
        self.plan = plan
        self.invalidate()

    def restore(self, snapshot: State) -> None:
        self.state = snapshot.copy()
        self.invalidate()

    def prepare(self) -> Substep:
        """Record the substep for the current settings, compiling any kernel that is new."""
        return self._record()[1]

    def _record(self) -> tuple[Program, Substep, Rig]:
        if self._recorded is None:
            model, state, plan = self.model, self.state, self.plan
            mass = model.spread([body.mass for body in model.bodies])
            state.x[:, 3] = np.divide(1, mass, out=np.zeros_like(mass), where=(mass > 0) & ~state.pinned)
            self._tie_hand()
            program = Program(self.width, self.on_kernel)
            if place_colliders(model, state) or state.tangled is None:
                state.tangled = None
                self.detector.load(state)
                state.tangled = self.detector.examine(program, state)
            rig = Rig(model, state, plan.budget.substeps, plan.budget.h)
            rig.record(program)
            contact = Contact(model, state, plan.budget.h, self.detector)
            step = Substep(state, contact, plan.budget, plan.written_budget, plan.options)
            self.method.record(program, step)
            program.run(0)  # loads the replay loop, so that the first frame is timed without it
            self._recorded = program, step, rig
        return self._recorded

    def step(self) -> bool:
        """Advance one frame. If it diverges, keep the frame before and return False."""
        self.prepare()
        good = self.state.copy()
        self._run_frame()
        while self.detector.fault and self.detector.grow():
            self.restore(good)
            self._run_frame()
        state = self.state
        strain = self.strain.measure(state.x)
        if self.detector.fault or not (strain.largest < DIVERGED.largest and strain.mean < DIVERGED.mean):
            self.restore(good)
            return False
        self.detector.save(state)
        state.frame, state.time = state.frame + 1, state.time + 1 / self.plan.budget.fps
        if state.tangled and state.frame % TANGLE_PATIENCE == 0:
            tangled = self.detector.examine(Program(self.width), state)
            if tangled != state.tangled:
                state.tangled = tangled
                self.invalidate()
        return True

    def _run_frame(self) -> None:
        program, _, rig = self._record()
        rig.plan_frame(self._steer_hand())
        started = time.perf_counter()
        self.contact_share = program.run(self.plan.budget.substeps)
        self.step_seconds = time.perf_counter() - started

    def remarks(self) -> list[str]:
        """What the user should know about the current settings and state."""
        step = self.prepare()
        if self._remark[0] is not step:  # it can take a pass over the elements
            self._remark = step, self.method.remark(step)
        return [remark for remark in (self._remark[1], self.detector.remark(self.state)) if remark]

    def contact_points(self) -> np.ndarray:
        """(contacts, 3) m"""
        return self.prepare().contact.points(Program(self.width, self.on_kernel))

    def body_of(self, particle: int) -> Body:
        return next(body for body in self.model.bodies if particle < body.rows.stop)

    def set_pinned(self, particles: np.ndarray | int, pinned: bool) -> None:
        self.state.pinned[particles] = pinned
        self.state.v[self.state.pinned] = 0
        self.invalidate()

    def grab(self, particle: int, target: np.ndarray) -> None:
        """Take hold of a particle or of a collider's origin, or move the hand that holds it."""
        state = self.state
        if state.grab is None or state.grab.particle != particle:
            self.release()
            state.x[self.model.hand.first, :3] = state.x[particle, :3]
        state.grab = Grab(particle, np.array(target, float))

    def release(self) -> None:
        self.state.grab = None
        self.state.v[self.state.pinned] = self.state.v[self.model.hand.first] = 0
        self.invalidate()

    def _tie_hand(self) -> None:
        hand, grab = self.model.hand, self.state.grab
        hand.batches = []
        if grab and self.state.x[grab.particle, 3] > 0:
            stiffness = float(self.body_of(grab.particle).mass.sum()) * GRAB_FREQUENCY**2
            # In one XPBD sweep a damper adds w·h·τ to the hand's compliance, so a light vertex gets less.
            affordable = GRAB_SLACK / (stiffness * self.state.x[grab.particle, 3] * self.plan.budget.h)
            damping = min(1 / GRAB_FREQUENCY, float(affordable))
            hand.material = Cord.model_construct(stretch=stiffness, damping=damping)
            corners = np.array([[grab.particle, hand.first]], np.int32)
            hand.batches = [Batch(Attachment, corners, np.ones(1), lambda cord: (cord.stretch,))]

    def _steer_hand(self) -> np.ndarray:
        """Give the hand the velocity that takes it to its target in one frame. A pin is carried directly.

        Returns how far a held collider goes.
        """
        if (grab := self.state.grab) is None:
            return np.zeros(3)
        held = self.state.x[grab.particle, :3]
        if self.model.is_collider(grab.particle):
            return _limited(grab.target - held, DRAG_STRIDE * max(body.size for body in self.model.bodies))
        goal = held + _limited(grab.target - held, GRAB_REACH * self.body_of(grab.particle).size)
        mover = grab.particle if self.state.pinned[grab.particle] else self.model.hand.first
        self.state.v[mover, :3] = (goal - self.state.x[mover, :3]) * self.plan.budget.fps
        return np.zeros(3)

    def loads(self, body: Body, batch: Batch) -> list[Load]:
        if not any(batch.moduli(body.material)):
            return []
        return self.method.loads(batch, body.material, self.prepare())

    def forces(self, body: Body) -> np.ndarray:
        """(particles, 3) newtons that the body's elements exerted over the latest substep."""
        forces = np.zeros((self.model.particle_count, 3))
        self.prepare()
        for batch in body.batches:
            for force, term in self.loads(body, batch):
                for rows, gradient in zip(batch.corners.T, term.gradients, strict=True):
                    np.subtract.at(forces, rows, np.column_stack(list(gradient * force)))
        return forces

    def grab_force(self) -> np.ndarray:
        """(3,) newtons with which the hand pulls a body."""
        if (grab := self.state.grab) is None or self.model.is_collider(grab.particle):
            return np.zeros(3)
        if self.state.pinned[grab.particle]:
            body = self.body_of(grab.particle)
            weight = body.mass[grab.particle - body.first] * np.array(self.model.world.gravity)
            return -self.forces(body)[grab.particle] - weight
        return self.forces(self.model.hand)[grab.particle]
