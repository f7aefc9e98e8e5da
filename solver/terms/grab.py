"""The user's grab. The hand is a kinematic particle that runs towards the pointer and pulls by a spring."""

import numpy as np

from drapelab.solver.elements.attachment import Attachment
from drapelab.solver.model.bodies import HAND, Batch, Batches, MaterialShape
from drapelab.solver.model.joints import Joint, JointEnd, JointSettings
from drapelab.solver.model.materials import Cord
from drapelab.solver.model.model import Model
from drapelab.solver.model.state import GrabState, State
from drapelab.solver.simd.algebra import Sym, vec_at
from drapelab.solver.simd.kernel import procedural
from drapelab.solver.simd.program import Program
from drapelab.solver.terms.base import Term, TermContext
from drapelab.solver.terms.vertex_blocks import BlockLayout, ExternalBlocks, add_external

GRAB_FREQUENCY = 40.0  # rad/s at which a whole body would bounce on the hand's spring
GRAB_SOFTENING = 0.1  # The hand's damper may soften its spring by at most this share.
GRAB_REACH = 0.08  # The hand runs at most this share of a body's size ahead of it, which caps its force.
RIGID_REACH = 0.15  # m: the least reach for a rigid body, which the hand cannot overstretch
DRAG_STRIDE = 0.03  # A dragged collider moves at most this share of the largest body's size in a frame.


def _limited(vector: np.ndarray, length: float) -> np.ndarray:
    return vector * length / max(float(np.linalg.norm(vector)), length)


def held_point(model: Model, x: np.ndarray, grab: GrabState) -> np.ndarray:
    """(3,) m: where the point that the hand holds is now."""
    rigid = model.rigid_at(grab.particle)
    return x[grab.particle, :3] + (grab.anchor @ rigid.axes(x) if rigid else 0)


def grab_batches(model: Model, state: State, h: float) -> Batches:
    """The hand's spring as an element, if the hand holds a free vertex."""
    grab = state.grab
    if grab is None or state.x[grab.particle, 3] == 0 or model.rigid_at(grab.particle):
        return []
    stiffness = float(model.body_of(grab.particle).mass.sum()) * GRAB_FREQUENCY**2
    # In one XPBD iteration a damper adds w·h·τ to the spring's compliance, so a light vertex gets less
    # damping.
    affordable = float(GRAB_SOFTENING / (stiffness * state.x[grab.particle, 3] * h))
    material = Cord.model_construct(stretch=stiffness, damping=min(1 / GRAB_FREQUENCY, affordable))
    corners = np.array([[grab.particle, model.hand_row]], np.int32)
    shape = MaterialShape(np.zeros((1, 3)), np.zeros_like(corners))
    batch = Batch(Attachment, corners, shape, np.ones(1), lambda cord: (cord.stretch,), key=(HAND, 0))
    return [(batch, material)]


def grab_joints(model: Model, state: State) -> list[Joint]:
    """The hand's spring as a compliant ball joint, if the hand holds a free rigid body."""
    grab = state.grab
    if grab is None or state.x[grab.particle, 3] == 0 or not (rigid := model.rigid_at(grab.particle)):
        return []
    compliance = 1 / (rigid.shape.mass * GRAB_FREQUENCY**2)
    settings = JointSettings.model_construct(compliance=compliance, damping=2 / GRAB_FREQUENCY)
    anchor = rigid.start + grab.anchor @ rigid.shape.axes
    return [
        Joint("", settings, JointEnd(rigid.name, anchor), JointEnd(None, anchor, np.array([model.hand_row])))
    ]


def collider_drag(model: Model, x: np.ndarray, grab: GrabState) -> np.ndarray:
    """(3,) m that the hand moves the collider that it holds in the next frame."""
    stride = DRAG_STRIDE * max(body.size for body in model.all_bodies)
    return _limited(grab.target - held_point(model, x, grab), stride)


@procedural
def _add_pull(
    external: tuple[np.ndarray, ...],
    x: np.ndarray,
    before: np.ndarray,
    ends: np.ndarray,
    stiffness: float,
    rate: float,
) -> None:
    """Add the hand's spring and its damper, whose `rate` is τ/h, to the held vertex's block."""
    now, earlier = (vec_at(rows, ends[1]) - vec_at(rows, ends[0]) for rows in (x, before))
    add_external(
        external, ends[0], (now + (now - earlier) * rate) * stiffness, Sym.identity(1 + rate), stiffness
    )


class GrabSpring(Term):
    """Moves the hand, and supplies the element by which it holds a vertex."""

    def __init__(self, context: TermContext) -> None:
        super().__init__(context)
        self.batches = grab_batches(self.model, self.state, self.h)

    def add_external_blocks(
        self, program: Program, layout: BlockLayout, external: ExternalBlocks, components: np.ndarray
    ) -> None:
        for batch, cord in self.batches:
            if components[batch.corners[0, 0]] >= 0:
                spring = batch.corners[0], float(batch.moduli(cord)[0]), cord.damping / self.h
                program.add(_add_pull, tuple(external), self.state.x, self.state.before, *spring)

    def begin_frame(self) -> None:
        """Give the hand the velocity that takes it to its target in one frame. A pin is moved directly."""
        model, state, grab, fps = self.model, self.state, self.state.grab, self.context.budget.fps
        if grab is None or model.is_collider(grab.particle):
            return
        held, reach = held_point(model, state.x, grab), GRAB_REACH * model.body_of(grab.particle).size
        step = _limited(
            grab.target - held, max(reach, RIGID_REACH) if model.rigid_at(grab.particle) else reach
        )
        if state.pinned[grab.particle]:
            state.v[grab.particle, :3] = step * fps
        else:
            state.v[model.hand_row, :3] = (held + step - state.x[model.hand_row, :3]) * fps
