"""A sheet or a bar pulled along z by 0.5 %, its ends free to slide sideways.

Stress over strain is Y or E, and lateral over axial strain is −ν, on any mesh.
"""

import numpy as np
import pytest

from drapelab.scenes.mesh import topology
from support import WEIGHTLESS, cloth, compliant_methods, simulate, soft

STRAIN, MODULUS, FPS, DRAG = 0.005, 1000.0, 4000, 150.0


def end_forces(points, facets):
    """(V,) newtons along z that put the stress on the facets of both ends."""
    forces = np.zeros(len(points))
    for sign in (-1, 1):
        end = facets[np.isclose(sign * points[facets, 2], points[:, 2].max()).all(axis=1)]
        shares = topology.measures(points, end) / end.shape[1]
        np.add.at(forces, end, sign * STRAIN * MODULUS * shares[:, None])
    return forces


def pulled(method, specimen):
    """The measured modulus and Poisson's ratio."""
    simulation = simulate(method, specimen, budget=(1, 6), fps=FPS, gravity=WEIGHTLESS, drag=DRAG)
    body = simulation.body("body")
    rest = body.positions
    forces = end_forces(rest, body.triangles if len(body.tets) else body.edges)
    kick = np.outer(forces / body.mass, (0, 0, 1)) / FPS * np.exp(DRAG / FPS)  # what drag leaves is h f/m
    for _ in range(800):
        body.velocities = body.velocities + kick
        simulation.step()
    lateral, axial = (np.polyfit(rest[:, axis], body.positions[:, axis], 1)[0] - 1 for axis in (0, 2))
    return MODULUS * STRAIN / axial, -lateral / axial


@compliant_methods
@pytest.mark.parametrize("poisson", [0.1, 0.3, 0.45])
@pytest.mark.parametrize("model", ["membrane", "springs"])
def test_sheet(method, model, poisson):
    material = {"density": 1, "stretch": MODULUS, "poisson": poisson}
    modulus, ratio = pulled(method, cloth((4, 7), size=[0.5, 1], model=model, material=material))
    assert modulus == pytest.approx(MODULUS, rel=0.01)
    assert ratio == pytest.approx(poisson, abs=0.002)


@compliant_methods
@pytest.mark.parametrize("poisson", [0.1, 0.3, 0.45])
def test_bar(method, poisson):
    material = {"density": 1, "young": MODULUS, "poisson": poisson}
    modulus, ratio = pulled(method, soft(size=[0.4, 0.4, 1], resolution=[2, 2, 4], material=material))
    assert modulus == pytest.approx(MODULUS, rel=0.01)
    assert ratio == pytest.approx(poisson, abs=0.002)
