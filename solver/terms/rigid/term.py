"""A model's rigid bodies and joints: the storage, and the calls that the methods make."""

import math

import numpy as np

from drapelab.solver.collision.bvh import Trees, grow_trees
from drapelab.solver.methods.layout import VertexGroups
from drapelab.solver.model.model import Model
from drapelab.solver.model.rigid import Joint, RigidBody
from drapelab.solver.model.state import State
from drapelab.solver.simd.program import Program
from drapelab.solver.terms.rigid import blocks, projection
from drapelab.solver.terms.rigid.constraints import SLOTS, TieLaw, Ties, storage
from drapelab.solver.terms.rigid.dense import LARGEST
from drapelab.solver.terms.rigid.joints import begin_joints, begin_substep, joints_of
from drapelab.solver.terms.rigid.solid_contacts import touch_solids
from drapelab.solver.terms.rigid.solids import pair_code, predict_rigids, solids_of
from drapelab.solver.terms.rigid.surfaces import surface_list, surfaces_of, touch_surfaces

FIRST_ROOM = 600, 60  # ties, and so many more for each rigid body; running out costs a repeated frame
MOST_TIES = 3_000_000


def _spared(model: Model) -> list[int]:
    """A rigid body does not collide with what it is joined to, nor with a span that ends on it."""
    numbers = {name: index for index, name in enumerate([*model.solid_names, None, *model.body_names])}
    pairs = [(joint.body.owner, joint.to.owner) for joint in model.joints if not joint.law.collide]
    pairs += [(name, end.body) for name, span in model.spans().items() for end in span.between]
    return [pair_code(*sorted((numbers[a], numbers[b]))) for a, b in pairs]


class Linkage:
    """It lasts as long as the model. `load` readies it for a recording. Without ties it records nothing."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._storage = storage(3)
        self._trees: Trees | None = None
        self._system = np.zeros((LARGEST, LARGEST + 1))
        self.active = False

    def load(self, state: State, hand: list[Joint]) -> None:
        model, self._state = self._model, state
        self.active = bool(model.rigids or model.joints)
        if not self.active:
            return
        self._solids, self._joints = (
            solids_of(model, _spared(model)),
            joints_of(model, [*hand, *model.joints]),
        )
        self._rigids = self._solids.all[: len(model.rigids)]
        held = len(self._joints.measures)
        room = max(held + FIRST_ROOM[0] + FIRST_ROOM[1] * len(model.rigids), len(state.ties) + 3)
        if len(self._storage[0]) < room:
            self._storage = storage(room)
        every, tally, memory, *_ = self._storage
        every[:held], memory[: len(state.ties)], tally[:] = 0, state.ties, 0
        tally["joints"], tally["remembered"] = held, len(state.ties)

    def adopt(self, law: TieLaw, heft: np.ndarray | None = None) -> None:
        """The method says how it treats ties, before it records any of their calls."""
        if not self.active:
            return
        model, state = self._model, self._state
        law = law._replace(slowest_bounce=model.slowest_bounce(law.h))
        heft = np.ones(model.particle_count) if heft is None else heft
        self._ties = Ties._make((*self._storage, heft, state.x, state.v, state.before, law))

    def save(self, state: State) -> None:
        """After a frame."""
        state.ties = self._storage[2][: self._storage[1]["remembered"][0] * self.active].copy()

    @property
    def fault(self) -> bool:
        return self.active and bool(self._storage[1]["full"][0])

    def grow(self) -> bool:
        """After a fault: whether there is now more room, so that the frame can be tried again."""
        capacity = len(self._storage[0])
        if capacity < MOST_TIES:
            self._storage = storage(min(4 * capacity, MOST_TIES))
        return capacity < MOST_TIES

    def predict(self, program: Program) -> None:
        if self._model.rigids:
            state, h = self._state, self._ties.law.h
            decay = math.exp(-self._model.world.drag * h)
            program.add(predict_rigids, self._rigids, state.x, state.v, state.before, decay, h)

    def find(self, program: Program) -> None:
        """List the ties of the substep, for the way to the current positions."""
        if not self.active:
            return
        model, ties = self._model, self._ties
        program.add(begin_substep, ties, self._solids.all)
        if len(self._joints.all):
            program.add(begin_joints, ties, self._solids.all, self._joints)
        if model.rigids:
            program.add(touch_solids, ties, self._solids, metered=True)
        if len(listed := surface_list(model)):
            self._trees = self._trees or grow_trees(model)
            surfaces = surfaces_of(model, listed, self._trees)
            program.add(touch_surfaces, ties, self._solids, surfaces, metered=True)

    def project(self, program: Program) -> None:
        if self.active and len(self._joints.all):
            program.add(projection.project_joints, self._ties, self._solids.all, self._joints, self._system)
        if self._model.rigids:
            program.add(projection.project_touches, self._ties, metered=True)

    def start_blocks(self, program: Program, groups: VertexGroups, adaptive: bool) -> None:
        """VBD's guess, and its lists of the ties at each block."""
        if not self.active:
            return
        model, colours, self._places = self._model, len(groups.ranges), groups.places_by_colour()
        owners = np.where(self._places[:, 2] < colours, self._places[:, 2].astype(np.int32), -1)
        owners[[rigid.first for rigid in model.rigids]] = colours + np.arange(len(model.rigids))
        links = (
            np.zeros(size, np.int32) for size in (colours + len(model.rigids), SLOTS * len(self._ties.all))
        )
        self._lists, self._adaptive = blocks.Lists(owners, *links), adaptive and bool(model.rigids)
        if self._adaptive:
            program.add(blocks.guess_rigids, self._ties, self._rigids)
        self.find(program)
        if model.rigids:
            program.add(blocks.absorb_blows, self._ties, self._rigids, metered=True)
        self.straighten(program)
        program.add(blocks.list_ties, self._ties, self._lists)

    def straighten(self, program: Program) -> None:
        """Before each later sweep."""
        if self.active and len(self._joints.all):
            program.add(blocks.straighten_all, self._ties, self._solids.all, self._joints)

    def add_blocks(self, program: Program, colour: int, table: np.ndarray, touched: object) -> None:
        if self.active:
            program.add(blocks.add_tie_blocks, self._ties, self._lists, colour, self._places, table, touched)

    def end_sweep(self, program: Program) -> None:
        """The rigid bodies come after the vertices, which have by now made way for them."""
        if self._model.rigids:
            program.add(blocks.solve_rigids, self._ties, self._lists, self._rigids, self._system)
        if self.active:
            program.add(blocks.update_ties, self._ties)

    def look_back(self, program: Program) -> None:
        if self.active:
            program.add(blocks.stiffen_ties, self._ties)
        if self.active and self._adaptive:
            program.add(blocks.look_back_on_rigids, self._ties, self._rigids)

    def finish(self, program: Program) -> None:
        if self.active:
            program.add(projection.end_substep, self._ties, self._rigids)

    def _latest(self) -> np.ndarray:
        return self._storage[0][: self._storage[1]["ties"][0] * self.active]

    def points(self) -> np.ndarray:
        """(contacts, 3) where rigid bodies touch."""
        normals = self._latest()[self._storage[1]["joints"][0] :: 3]
        return normals["point"][normals["force"] > 0]

    def loaded_rows(self) -> np.ndarray:
        ties = self._latest()
        return ties["rows"][(np.arange(SLOTS) < ties["count"][:, None]) & (ties["force"][:, None] != 0)]

    def force_on(self, rigid: RigidBody) -> np.ndarray:
        """(3,) newtons from its contacts and joints in the latest substep."""
        ties = self._latest()
        acts = (ties["rows"] == rigid.first) & (np.arange(SLOTS) < ties["count"][:, None])
        return np.einsum("t,ts,tsx->x", ties["force"], acts, ties["gradients"])

    def hand_force(self) -> np.ndarray:
        """(3,) newtons, while the hand holds a rigid body."""
        return self._latest()["force"][:3].copy() if len(self._latest()) else np.zeros(3)
