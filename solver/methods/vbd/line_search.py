"""VBD's optional backtracking on each vertex's own energy G_i. Vertices in contact keep their whole step."""

from collections.abc import Sequence

from drapelab.solver.elements.base import energy_of
from drapelab.solver.methods.vbd.blocks import Neighbourhood
from drapelab.solver.simd.algebra import Vec, select
from drapelab.solver.simd.memory import Table, allocate
from drapelab.solver.simd.program import Program
from drapelab.solver.simd.values import Real, Sums, if_any
from drapelab.solver.terms.vertex_blocks import Vertices

_KEPT_SHARES = (0.5, 0.5, 0.5, 0.0)  # A step is halved three times, and then given up.


def record(
    program: Program, move: Program, neighbourhoods: Sequence[Neighbourhood], vertices: Vertices, groups: int
) -> None:
    """Append `move`, which takes a colour's Newton steps, and then shorten each step that raises G_i."""
    trial = allocate((groups, 2, program.width))  # energy, and 1 while a vertex is still searching
    origin = allocate((groups, 4, program.width))  # position and energy before the step
    measure = program.part()
    for neighbourhood in neighbourhoods:
        measure.add(_add_energy, neighbourhood, vertices, trial)

    program.add(_begin_search, vertices, trial)
    program.extend(measure)
    program.add(_note_origin, vertices, trial, origin)
    program.extend(move)
    for kept in _KEPT_SHARES:
        program.extend(measure)
        program.add(_backtrack, vertices, trial, origin, kept)


def _inertial_energy(position: Vec, inertia: Sequence[Real]) -> Real:
    offset = position - Vec.of(inertia)
    return 0.5 * inertia[3] * (offset @ offset)


def _begin_search(vertices: Vertices, trial: Table) -> None:
    for group in trial.groups():
        trial[group] = 0.0, 1.0


def _add_energy(around: Neighbourhood, vertices: Vertices, trial: Table) -> None:
    for span in around.groups():
        so_far, searching = trial[span[0]]
        with if_any(searching > 0):
            energy = Sums(trial.trace, [so_far])
            for size, x, before, rest in around.elements(span, vertices):
                terms = around.kind.constraints(x, rest, around.moduli)
                if around.damped:
                    terms += around.kind.viscous_terms(x, before, rest, around.moduli, around.rate)
                energy.add([size * energy_of(terms)])
            trial[span[0]] = *energy.values, searching


def _note_origin(vertices: Vertices, trial: Table, origin: Table) -> None:
    for group in trial.groups():
        position = vertices.position(group)
        origin[group] = *position, trial[group][0] + _inertial_energy(position, vertices.inertia[group])
        trial[group] = 0.0, 1 - vertices.touched[group][0]


def _backtrack(vertices: Vertices, trial: Table, origin: Table, kept: Real) -> None:
    for group in trial.groups():
        elastic, searching = trial[group]
        *start, limit = origin[group]
        position = vertices.position(group)
        worse = (searching > 0) & (elastic + _inertial_energy(position, vertices.inertia[group]) > limit)
        vertices.move(group, (Vec(*start) - position) * select(worse, 1 - kept, 0.0))
        trial[group] = 0.0, select(worse, 1.0, 0.0)
