"""A term written outside the package acts under every method, and is named where it cannot."""

import pytest

from drapelab.solver.engine import Engine
from drapelab.solver.gpu import coverage
from drapelab.solver.simd.algebra import maximum
from drapelab.solver.terms import TERMS, Term
from support import after, cloth, engine_of, every_method, simulate

HEIGHT = -0.1


def lift(x):
    for group in x.groups():
        a, height, b, w = x[rows := x.consecutive(group)]
        x[rows] = a, maximum(height, HEIGHT), b, w


class Shelf(Term):
    """Keeps every vertex above a height."""

    def project(self, program, is_first):
        program.add(lift, self.state.x[self.model.body_rows])

    def update_multipliers(self, program, layout, is_last):
        self.project(program, is_first=False)


@pytest.fixture(autouse=True)
def with_shelf(monkeypatch):
    monkeypatch.setattr(Engine, "term_kinds", (*TERMS, Shelf))
    monkeypatch.setattr(coverage, "TERMS", Engine.term_kinds)


@every_method
def test_every_method_solves_it(method):
    assert after(30, simulate(method, cloth(4))).positions[:, 1] == pytest.approx(HEIGHT)


def test_the_reference_and_the_gpu_say_that_they_lack_it():
    engine = engine_of(simulate("reference", cloth(4)))
    assert engine.remarks() == ["The reference leaves out the Shelf term, which has no energy."]
    engine = engine_of(simulate("xpbd", cloth(4)))
    assert coverage.beyond_gpu(engine.model, engine.plan) == "the GPU path has no Shelf term"
