"""Finds the parts that are near another, so that the broad phase can leave out all the rest.

Each part has one box that moves linearly over a window of substeps. While the part stays inside it and it
overlaps no other, that part costs only the test that it is still inside.
"""

from typing import NamedTuple

import numpy as np
from llvmlite import ir
from numba import int64, types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from drapelab.solver.collision.parts import Part, PartTree, empty_box, find_partners, fit_tree
from drapelab.solver.collision.surface_properties import SurfacePoint, reaches_of
from drapelab.solver.collision.swept_boxes import SIDES
from drapelab.solver.model.model import Model
from drapelab.solver.simd.algebra import Vec, maximum, vec_at
from drapelab.solver.simd.calls import Intrinsic, array_data
from drapelab.solver.simd.memory import allocate
from drapelab.solver.simd.records import Records
from drapelab.solver.simd.scalar import inlined, scalar
from drapelab.solver.simd.values import DOUBLE

RENEWAL = 0.8  # When any row needs a new path, so do all that have used this share of their slack.
_WINDOW = 1 / 30  # s
_SLACK = 0.02  # A body's box is loose by at least this share of the body's size.
_ROW = ir.VectorType(DOUBLE, 4)


class Proximity(NamedTuple):
    tree: PartTree
    reaches: np.ndarray  # (parts,) m: parts further apart than their two reaches have no contact
    slacks: np.ndarray  # (parts,) m by which each box is loose
    boxes: np.ndarray  # (parts, SIDES) over the window, grown by the reach and the slack
    is_near: np.ndarray  # (parts,) bool: whether its box has overlapped a partner's in this window
    is_renewed: np.ndarray  # (parts,) bool scratch
    window_end: np.ndarray  # (1,) int64 the substep at which the window ends

    @staticmethod
    def of(model: Model, tree: PartTree, points: Records[SurfacePoint]) -> "Proximity":
        firsts, count = [part.first for part in model.parts], len(model.parts)
        reaches, slacks = (
            np.maximum.reduceat(each, firsts) for each in (reaches_of(points), points["slack"])
        )
        bodies = slice(len(model.bodies))
        slacks[bodies] = np.maximum(slacks[bodies], [_SLACK * body.size for body in model.bodies])
        flags = np.zeros(count, bool), np.zeros(count, bool)
        return Proximity(tree, reaches, slacks, allocate((count, SIDES)), *flags, np.zeros(1, np.int64))


@intrinsic
def bounds(_: object, x: types.Type, first: types.Type, stop: types.Type) -> Intrinsic:
    """The box around some rows of `x` (n, 4), as −low and then high. It takes each row as one vector."""
    six = types.UniTuple(types.float64, 6)

    def generate(context: BaseContext, builder: ir.IRBuilder, call: Signature, values: list) -> ir.Value:
        rows = builder.bitcast(array_data(context, builder, call.args[0], values[0]), _ROW.as_pointer())
        low, high = (cgutils.alloca_once_value(builder, _ROW([end] * 4)) for end in (np.inf, -np.inf))
        with cgutils.for_range_slice(builder, values[1], values[2], values[1].type(1)) as (row, _count):
            point = builder.load(builder.gep(rows, [row]), align=8)
            for order, kept in (("<", low), (">", high)):
                so_far = builder.load(kept)
                builder.store(builder.select(builder.fcmp_ordered(order, point, so_far), point, so_far), kept)
        ends = builder.fneg(builder.load(low)), builder.load(high)
        sides = [builder.extract_element(end, values[1].type(axis)) for end in ends for axis in range(3)]
        return context.make_tuple(builder, six, sides)

    return six(x, types.int64, types.int64), generate


@inlined
def predicted_step(
    x: np.ndarray, before: np.ndarray, v: np.ndarray, h: float, row: int, slack: float
) -> tuple[Vec, float]:
    """How far a row is expected to move in each substep, and how far it is from that in this one, m.

    The last velocity predicts better than a half-solved step does, but the path must cover this step.
    """
    moved, step = vec_at(x, row) - vec_at(before, row), vec_at(v, row) * h
    deviation = (moved - step).length()
    return (moved, 0.0) if deviation > RENEWAL * slack else (step, deviation)


@inlined
def _stays_inside(near: Proximity, part: Part, x: np.ndarray, share: float) -> bool:
    """Whether a part's rows of `x` are inside its box, when this share of the window has passed."""
    sides, boxes, index, inside = bounds(x, part.first, part.stop), near.boxes, part.number, True
    for side in range(6):
        start = boxes[index, side]
        inside &= sides[side] + near.reaches[index] <= start + (boxes[index, side + 6] - start) * share
    return inside


@inlined
def _predict_box(
    near: Proximity,
    part: Part,
    x: np.ndarray,
    before: np.ndarray,
    v: np.ndarray,
    h: float,
    age: int,
    left: int,
) -> None:
    """Fit a part's box to its predicted paths, with `age` substeps of the window gone and `left` to go."""
    boxes, index, slack = near.boxes, part.number, near.slacks[part.number]
    empty_box(boxes, index)
    for row in range(part.first, part.stop):
        end = vec_at(before, row) + predicted_step(x, before, v, h, row, slack)[0] * left
        for axis in range(3):
            boxes[index, axis + 6] = maximum(boxes[index, axis + 6], -end[axis])
            boxes[index, axis + 9] = maximum(boxes[index, axis + 9], end[axis])
    now, margin = bounds(before, part.first, part.stop), near.reaches[index] + slack
    for side in range(6 if part.has_edges else 0):
        boxes[index, side] = now[side] - (boxes[index, side + 6] - now[side]) * age / left + margin
        boxes[index, side + 6] += margin


@scalar
def mark_near(
    near: Proximity, x: np.ndarray, before: np.ndarray, v: np.ndarray, h: float, clock: int
) -> None:
    """Mark every part that may touch another, or itself, on the straight paths from `before` to `x`.

    `clock` counts the substeps.
    """
    tree, is_near, window = near.tree, near.is_near, int(_WINDOW / h) + 2
    is_new, any_far, any_renewed = clock >= near.window_end[0], False, False
    if is_new:
        near.window_end[0] = clock + window
    for part in tree.parts:
        is_near[part.number] &= not is_new
        any_far |= part.has_edges and not is_near[part.number]
    left = near.window_end[0] - clock
    early, late = (window - left) / window, (window - left + 1) / window
    for part in tree.parts[: len(tree.parts) if any_far else 0]:
        near.is_renewed[part.number] = is_new or (
            part.has_edges
            and not _stays_inside(near, part, before, early) & _stays_inside(near, part, x, late)
        )
        if near.is_renewed[part.number]:
            any_renewed = True
            _predict_box(near, part, x, before, v, h, window - left, left)
    if any_renewed:
        fit_tree(tree, near.boxes)
        for index in range(len(is_near)):
            count = find_partners(tree, near.boxes, index, int64(0)) if near.is_renewed[index] else 0
            for other in tree.partners[:count]:
                is_near[index] = is_near[other] = True
