"""The hand: a row of the state that runs towards the pointer, tied by a spring to what it holds."""

import numpy as np

from drapelab.solver.elements.attachment import Attachment
from drapelab.solver.model.materials import Cord
from drapelab.solver.model.model import Batch, Model
from drapelab.solver.model.rigid import End, Joint, JointLaw, RigidBody
from drapelab.solver.model.state import GrabState, State

GRAB_FREQUENCY = 40.0  # rad/s at which a whole body would bounce on the hand's spring
GRAB_SLACK = 0.1  # share by which the hand's damper may soften its spring
GRAB_REACH = 0.08  # of a body's size: the hand runs no further ahead, which caps its force
RIGID_REACH = 0.15  # m at least, for a rigid body, which the hand cannot stretch
DRAG_STRIDE = 0.03  # of the largest body's size: the furthest that a dragged collider moves in a frame


def _limited(vector: np.ndarray, length: float) -> np.ndarray:
    return vector * length / max(float(np.linalg.norm(vector)), length)


def held_point(model: Model, x: np.ndarray, grab: GrabState) -> np.ndarray:
    rigid = model.rigid_at(grab.particle)
    return x[grab.particle, :3] + (grab.anchor @ rigid.axes(x) if rigid else 0)


def _rigid_joint(model: Model, rigid: RigidBody, grab: GrabState) -> Joint:
    law = JointLaw.model_construct(
        compliance=1 / (rigid.shape.mass * GRAB_FREQUENCY**2), damping=2 / GRAB_FREQUENCY
    )
    anchor = rigid.rest + grab.anchor @ rigid.shape.axes
    return Joint("", law, End(rigid.name, anchor), End(None, anchor, np.array([model.hand.first])))


def tie_hand(model: Model, state: State, h: float) -> list[Joint]:
    """A vertex is held by the hand's own element. A rigid body is held by a joint, which is returned."""
    hand, grab = model.hand, state.grab
    hand.batches = []
    if grab is None or state.x[grab.particle, 3] == 0:
        return []
    if rigid := model.rigid_at(grab.particle):
        return [_rigid_joint(model, rigid, grab)]
    stiffness = float(model.body_of(grab.particle).mass.sum()) * GRAB_FREQUENCY**2
    # In one XPBD sweep a damper adds w·h·τ to the hand's compliance, so a light vertex gets less.
    affordable = GRAB_SLACK / (stiffness * state.x[grab.particle, 3] * h)
    hand.material = Cord.model_construct(
        stretch=stiffness, damping=min(1 / GRAB_FREQUENCY, float(affordable))
    )
    corners = np.array([[grab.particle, hand.first]], np.int32)
    hand.batches = [Batch(Attachment, corners, np.ones(1), lambda cord: (cord.stretch,))]
    return []


def steer_hand(model: Model, state: State, fps: float) -> np.ndarray:
    """Give the hand the velocity that takes it to its target in one frame. A pin is carried directly.

    Returns how far a held collider goes.
    """
    if (grab := state.grab) is None:
        return np.zeros(3)
    held = held_point(model, state.x, grab)
    if model.is_collider(grab.particle):
        return _limited(grab.target - held, DRAG_STRIDE * max(body.size for body in model.all_bodies))
    reach = GRAB_REACH * model.body_of(grab.particle).size
    step = _limited(grab.target - held, max(reach, RIGID_REACH) if model.rigid_at(grab.particle) else reach)
    if state.pinned[grab.particle]:
        state.v[grab.particle, :3] = step * fps
    else:
        state.v[model.hand.first, :3] = (held + step - state.x[model.hand.first, :3]) * fps
    return np.zeros(3)
