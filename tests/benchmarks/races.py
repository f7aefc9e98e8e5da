"""The same mesh, masses and pins on both sides, on one thread, at 10 substeps of 1 iteration."""

import os
from unittest import mock

import numpy as np
from contenders import Drapelab, NewtonVBD, PypbdXPBD
from measuring import FRAMES_IN_A_TURN, Row, apart, in_turns
from workloads import WORKLOADS

from drapelab.solver.simd.kernel import native_width

EXPLODED_STRAIN = 1.0  # a mean beyond this is no simulation, though every number is finite
DRAPE_FRAMES = 75  # its frames differ widely, so it takes their mean, from the start
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}
TARGETS = {
    ("cloth 64", "xpbd", PypbdXPBD): 6,
    ("beam 40", "xpbd", PypbdXPBD): 10,
    ("cloth 64", "vbd", NewtonVBD): 15,
    ("beam 40", "vbd", NewtonVBD): 15,
    ("drape 64", "xpbd", NewtonVBD): 40,
    ("drape 64", "vbd", NewtonVBD): 40,
}


def crosses(body, rest):
    import ipctk

    mesh = ipctk.CollisionMesh(rest, ipctk.edges(body.triangles), body.triangles)
    return ipctk.has_intersections(mesh, body.positions.copy())


def race(workload, method, peer, turns):
    drapes, crossings = workload.startswith("drape"), []
    Drapelab(WORKLOADS[workload](), method).advance()  # compiles; Newton does so as it records its graph
    ours = Drapelab(WORKLOADS[workload](), method)
    rest, ends, sides = ours.positions().copy(), ours.body.edges.T, (ours, peer(ours.body))
    turns = DRAPE_FRAMES // FRAMES_IN_A_TURN if drapes else turns
    times = in_turns(sides, turns, lambda: drapes and crossings.append(crosses(ours.body, rest)))
    at_rest, *lengths = (
        np.linalg.norm(np.subtract(*x[ends]), axis=1) for x in (rest, *(s.positions() for s in sides))
    )
    strains = [np.mean(np.abs(own / at_rest - 1)) for own in lengths]
    note = "mean strain {:.1%} and {:.1%}".format(*strains) + f"; crossed in {sum(crossings)} turns" * drapes
    return Row(
        f"{method.upper()} {workload}",
        peer.title,
        *map(np.mean if drapes else np.median, times),
        least=TARGETS[workload, method, peer],
        note=note,
        is_sound=strains[0] < EXPLODED_STRAIN and not any(crossings),
    )


def rows(options):
    yield from (apart(race, *contest, options.turns) for contest in TARGETS)
    if native_width() > 4:
        with mock.patch.dict(os.environ, AVX2):
            for contest in (contest for contest in TARGETS if contest[2] is PypbdXPBD):
                row = apart(race, *contest, options.turns)
                yield row._replace(work=f"{row.work}, four lanes")
