"""Joints as groups of ties, which are made linear again before each sweep."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from drapelab.solver.collision.closest import Point, along, cross, dot, length, minus, point, scaled, stored
from drapelab.solver.model.model import Model
from drapelab.solver.model.rigid import End, Joint, JointLaw
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.terms.rigid.constraints import (
    Ties,
    add_row,
    index_memory,
    inherit,
    key_of,
    mixed,
    recall,
    slope,
    weigh,
)
from drapelab.solver.terms.rigid.solids import add_solid, outward, placed, survey, unit, update_pose

# What a tie measures. An offset runs along an axis of the world; a tilt is about an axis of the joint.
OFFSET, TILT, DISTANCE, TWIST, DRIVE, SWING = 0, 3, 6, 7, 8, 9
SIDE = np.dtype(
    [
        ("solid", "i8"),  # −1 for a vertex
        ("row", "i8"),
        ("frame", "f8", (4, 3)),  # the anchor and the joint's axes, in the solid's own
    ]
)
JOINT = np.dtype(
    [
        ("key", "u8"),
        ("first", "i8"),
        ("size", "i8"),
        ("one_way", "i8"),
        ("burden", "f8"),
        ("body", SIDE),
        ("to", SIDE),
    ]
)
MEASURE = np.dtype(
    [("kind", "i8"), *((name, "f8") for name in ("target", "centre", "compliance", "damping", "low", "high"))]
)


class Joints(NamedTuple):
    all: np.ndarray  # JOINT
    measures: np.ndarray  # MEASURE, one for each of their ties


class _Measure(NamedTuple):
    kind: int
    target: float = 0.0  # NaN stands for the distance as written
    centre: float = 0.0  # rad: a twist wraps half a turn from here
    compliance: float = 0.0
    damping: float = 0.0
    low: float = -np.inf
    high: float = np.inf


def _measures(law: JointLaw, turns: bool) -> Iterator[_Measure]:
    """Those with bounds on their force come last."""
    linear = _Measure(DISTANCE, compliance=law.compliance, damping=law.damping)
    angular = linear._replace(compliance=law.angular_compliance)
    if law.kind == "distance" and law.limits:
        yield from (
            linear._replace(target=law.limits[0], low=0),
            linear._replace(target=law.limits[1], high=0),
        )
    elif law.kind == "distance" and law.length != 0:
        yield linear._replace(target=law.length or np.nan)
    else:
        yield from (linear._replace(kind=OFFSET + axis) for axis in range(3))
    if law.kind == "weld" and turns:
        yield from (angular._replace(kind=TILT + axis) for axis in range(3))
    if law.kind != "hinge":
        return
    yield from (angular._replace(kind=SWING + axis) for axis in (1, 2))
    if law.spring:
        yield _Measure(TWIST, 0.0, math.radians(law.spring.angle), 1 / law.spring.stiffness, law.damping)
    if law.motor:
        yield _Measure(DRIVE, law.motor.speed, low=-law.motor.torque, high=law.motor.torque)
    if law.limits:
        low, high = np.radians(law.limits)
        yield _Measure(TWIST, (low - high) / 2, (low + high) / 2, low=0)
        yield _Measure(TWIST, (high - low) / 2, (low + high) / 2, high=0)


def _side(model: Model, end: End, axes: np.ndarray) -> np.ndarray:
    side = np.zeros(len(end.points), SIDE)
    if end.vertices is not None:
        first = 0 if end.owner is None else model.named[end.owner].first
        side["solid"], side["row"] = -1, first + end.vertices
        return side
    side["solid"], origin, own_axes = len(model.solid_names), np.zeros(3), np.eye(3)
    if end.owner is not None:
        side["solid"] = index = model.solid_names.index(end.owner)
        shape = model.solid_shape(index)
        origin, own_axes = np.array(shape.position), shape.axes
    side["frame"][:, 0], side["frame"][:, 1:] = (end.points - origin) @ own_axes.T, axes @ own_axes.T
    return side


def _axes(law: JointLaw) -> np.ndarray:
    """The first is a hinge's."""
    first = np.array(law.axis or (1.0, 0.0, 0.0))
    second = np.cross(first, np.eye(3)[np.abs(first).argmin()])
    axes = np.array([first, second, np.cross(first, second)])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _burdens(model: Model, listed: list[Joint]) -> dict[str | None, float]:
    """For each rigid body that is joined to another, the largest mass in their chain."""
    rigids: dict[Any, float] = {rigid.name: rigid.shape.mass for rigid in model.rigids}
    chains: dict[Any, list[Any]] = {}
    for joint in listed:
        if (a := joint.body.owner) in rigids and (b := joint.to.owner) in rigids:
            longer, shorter = sorted((chains.setdefault(a, [a]), chains.setdefault(b, [b])), key=len)[::-1]
            if longer is not shorter:
                longer += shorter
                chains |= dict.fromkeys(shorter, longer)
    heaviest = {
        chain[0]: max(rigids[name] for name in chain) for end, chain in chains.items() if end == chain[0]
    }
    return {name: heaviest[chain[0]] for name, chain in chains.items()}


def joints_of(model: Model, listed: list[Joint]) -> Joints:
    joints, measures, count = [np.zeros(0, JOINT)], [np.zeros(0, MEASURE)], 0
    burdens = _burdens(model, listed)
    for name, law, body, to in listed:
        copies, axes = len(body.points), _axes(law)
        turns = body.vertices is None and to.vertices is None
        own = np.tile(np.array(list(_measures(law, turns)), MEASURE), (copies, 1))
        written = np.linalg.norm(body.points - to.points, axis=1)[:, None]
        own["target"] = np.where(np.isnan(own["target"]), written, own["target"])
        records = np.zeros(copies, JOINT)
        records["key"] = np.arange(copies, dtype=np.uint64) ^ np.uint64(key_of(name))
        records["first"], records["size"] = count + np.arange(copies) * own.shape[1], own.shape[1]
        records["body"], records["to"] = _side(model, body, axes), _side(model, to, axes)
        records["one_way"] = law.one_way
        records["burden"] = burdens[body.owner] if {body.owner, to.owner} <= burdens.keys() else np.inf
        joints.append(records)
        measures.append(own.ravel())
        count += own.size
    return Joints(np.concatenate(joints), np.concatenate(measures))


@inlined
def _frame(side: Any, solids: Any, rows: Any, now: bool) -> tuple[Point, Point, tuple[Point, Point, Point]]:
    """The anchor, its arm, and the joint's axes."""
    pose, frame = solids[side.solid].now if now else solids[side.solid].was, side.frame
    at = placed(pose, point(frame, 0)) if side.solid >= 0 else point(rows, side.row)
    axes = outward(pose, point(frame, 1)), outward(pose, point(frame, 2)), outward(pose, point(frame, 3))
    return at, minus(at, point(pose, 0)), axes


@inlined
def _wrapped(angle: float) -> float:
    return angle - math.tau * np.floor(angle / math.tau + 0.5)


@scalar
def _measure(measure: Any, a: Any, b: Any) -> tuple[float, Point, Point]:
    """C, and the force and the torque on the body that go with it."""
    offset, ours, theirs, kind, none = minus(a[0], b[0]), a[2], b[2], measure.kind, (0.0, 0.0, 0.0)
    if kind < TILT:
        return offset[kind], (1.0 * (kind == 0), 1.0 * (kind == 1), 1.0 * (kind == 2)), none
    if kind == DISTANCE:
        return length(offset) - measure.target, unit(offset), none
    if kind < DISTANCE:
        turn, trace = none, -1.0
        for axis in range(3):
            turn, trace = (
                along(turn, cross(theirs[axis], ours[axis]), 1.0),
                trace + dot(theirs[axis], ours[axis]),
            )
        return (
            np.arctan2(length(turn), trace) * dot(unit(turn), theirs[kind - TILT]),
            none,
            theirs[kind - TILT],
        )
    if kind >= SWING:
        return dot(cross(theirs[0], ours[0]), theirs[kind - SWING]), none, theirs[kind - SWING]
    twist = _wrapped(np.arctan2(dot(ours[1], theirs[2]), dot(ours[1], theirs[1])) - measure.centre)
    return twist - (measure.target if kind == TWIST else 0.0), none, theirs[0]


@inlined
def _add_side(tie: Any, side: Any, solids: Any, arm: Point, force: Point, torque: Point) -> None:
    if side.solid < 0:
        add_row(tie, side.row, force)
    else:
        add_solid(tie, solids[side.solid], force, along(torque, cross(arm, force), 1.0))


@scalar
def straighten(ties: Ties, solids: Any, joint: Any, measures: Any) -> None:
    """Make a joint's ties linear about the current positions."""
    x = ties.x
    update_pose(solids[joint.body.solid], x)
    update_pose(solids[joint.to.solid], x)
    a, b = _frame(joint.body, solids, x, True), _frame(joint.to, solids, x, True)
    for index in range(joint.first, joint.first + joint.size):
        tie, (error, force, torque) = ties.all[index], _measure(measures[index], a, b)
        tie.count = 0
        _add_side(tie, joint.body, solids, a[1], force, torque)
        if not joint.one_way:
            _add_side(tie, joint.to, solids, b[1], scaled(force, -1.0), scaled(torque, -1.0))
        tie.offset = error - tie.forgiven - slope(tie, x)
        weigh(tie, x, ties.heft)


@scalar
def begin_substep(ties: Ties, solids: Any) -> None:
    ties.tally[0].ties = ties.tally[0].joints
    index_memory(ties)
    survey(solids, ties.x, ties.before)


@scalar
def begin_joints(ties: Ties, solids: Any, joints: Joints) -> None:
    law = ties.law
    for joint in joints.all:
        a, b = _frame(joint.body, solids, ties.before, False), _frame(joint.to, solids, ties.before, False)
        body = solids[joint.body.solid]
        for index in range(joint.first, joint.first + joint.size):
            tie, measure = ties.all[index], joints.measures[index]
            if measure.kind == DRIVE:  # its twist is counted from where the motor should have got to
                measure.centre = 0.0
                measure.centre = _measure(measure, a, b)[0] + measure.target * law.h
            error, force, _ = _measure(measure, a, b)
            if measure.kind == DRIVE or (measure.low == 0 and error > 0) or (measure.high == 0 and error < 0):
                error = 0.0
            tie.key, tie.size, tie.burden = mixed(joint.key, index - joint.first), joint.size, joint.burden
            tie.low, tie.high, tie.solid = (
                measure.low,
                measure.high,
                max(joint.body.solid, joint.to.solid) >= 0,
            )
            tie.lever = (
                1.0
                if length(force) > 0 or measure.kind == DISTANCE
                else length(stored(body.core)) + body.skin
            )
            inherit(ties, tie, recall(ties, tie.key), error)
            # Damping adds ½ (τ/h) k (C − C_start)², which is a stiffer spring with its rest moved.
            rate = measure.damping / law.h
            tie.compliance = measure.compliance * law.softening / (1 + rate)
            if measure.compliance > 0:
                tie.force, tie.forgiven = 0.0, error * rate / (1 + rate)
