"""Minimises G(x) = Σ m|x − y|²/(2h²) + E(x) over the free vertices, or at rest E(x) − Σ m g·x."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from drapelab.solver.methods.base import Substep
from drapelab.solver.methods.element_energy import Elasticity
from drapelab.solver.model.world import STANDARD_GRAVITY
from drapelab.solver.simd.program import Program

if TYPE_CHECKING:
    from scipy.sparse import csc_array
    from scipy.sparse.linalg import SuperLU

MAX_STEPS = 1500
_ROUNDING = 16 * np.finfo(float).eps
_PENALTY_GAIN = 2.0  # Times a vertex's own stiffness. With more, each new contact spoils the factorisation.
_STALE = 0.85  # A factorisation is kept while each step leaves less than this share of the gradient.
_LONGEST = 0.2  # A step goes at most this share of the scene's size, so that it finds an equilibrium nearby.
_MIN_SHIFT = 0.1  # 1/s²


def _factorise(matrix: "csc_array") -> "SuperLU | None":
    """Returns None unless the matrix is positive definite. Without pivoting, U's diagonal is that of LDLᵀ."""
    from scipy.sparse.linalg import splu  # It is slow to import, and only this method needs it.

    try:
        factors = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # It is exactly singular, or not finite.
        return None
    return factors if (factors.U.diagonal() > 0).all() else None


class NewtonSolver:
    """Newton's method with a line search. With h infinite, it seeks an equilibrium under gravity."""

    def __init__(self, step: Substep, h: float, program: Program) -> None:
        model, free = step.model, np.flatnonzero(step.state.x[:, 3] > 0)
        self._state, self._free, self._mass = step.state, free, 1 / step.state.x[free, 3:]
        self._inertia = self._mass / h**2
        gravity = model.spread([model.gravity_of(body) for body in model.bodies], (3,))
        self._weight = self._mass * gravity[free] * np.isinf(h)  # In a substep, gravity is already in y.
        self._longest = _LONGEST * max(body.size for body in model.bodies)
        self._elasticity = Elasticity(step, free, h, program)
        self._potentials = [potential for term in step.terms for potential in term.potentials(free, h)]
        self.forget()

    def forget(self) -> None:
        """Drop what only saves time, so that a frame depends on the state alone."""
        self._factors: SuperLU | None = None
        self._shift = 0.0  # 1/s²: the multiple of the mass that is added to the Hessian
        self._firmness = np.zeros(0)  # N/m: the mean of each vertex's diagonal entries

    def _evaluate(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        self._state.x[self._free, :3] = x
        (energy, gradient), offset = self._elasticity.evaluate(), x - self._target
        energy += np.sum(offset * (self._inertia * offset / 2 - self._weight))
        gradient += self._inertia * offset - self._weight
        for potential in self._potentials:
            own_energy, own_gradient = potential.evaluate(x)
            energy, gradient = energy + own_energy, gradient + own_gradient
        return energy, gradient

    def _refactorise(self, x: np.ndarray) -> None:
        """Where the Hessian is indefinite, Levenberg's multiple of the mass is added until it is not."""
        blocks, diagonal = self._elasticity.blocks(), self._elasticity.diagonal
        own = blocks[diagonal] + sum(potential.blocks(x) for potential in self._potentials)
        self._factors = None
        while self._factors is None and self._shift < 1e30:
            blocks[diagonal] = own + np.eye(3) * (self._inertia + self._shift * self._mass)[..., None]
            self._factors = _factorise(self._elasticity.matrix(blocks))
            if self._factors is None:
                self._shift = max(4 * self._shift, _MIN_SHIFT, 0.01 * np.mean(self._inertia / self._mass))

    def _linearise(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        for potential in self._potentials:
            potential.linearise(x, _PENALTY_GAIN * self._firmness)
        return self._evaluate(x)

    def _search(
        self, x: np.ndarray, energy: float, gradient: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray, float]:
        """Backtrack along Newton's step. Returns x, G and its gradient there, and the share taken."""
        assert self._factors is not None
        step = -self._factors.solve(gradient.ravel()).reshape(-1, 3)
        share, slope = min(1.0, self._longest / np.abs(step).max()), np.sum(gradient * step)
        for _ in range(30):
            later, steeper = self._evaluate(trial := x + share * step)
            rise = later - energy
            if abs(rise) < 1e3 * _ROUNDING * (abs(energy) + self._elasticity.scale):  # Rounding hides it.
                rise = share * (slope + np.sum(steeper * step)) / 2
            if rise <= 1e-4 * share * slope:
                break
            share /= 2
        return trial, later, steeper, share

    def solve(self, tolerance: float, on_step: Callable[[float], None]) -> bool:
        """Minimise G from the state's positions, which are also y. Returns whether it converged.

        `on_step` is told the progress, on a logarithmic scale of the residual, at the start and after each
        step.
        """
        on_step(done := 0.0)
        if not len(self._free):
            return True
        x = self._target = self._state.x[self._free, :3]
        if not len(self._firmness):
            traces = np.trace(self._elasticity.blocks()[self._elasticity.diagonal], axis1=1, axis2=2)
            self._firmness = (
                self._inertia[:, 0] + np.abs(traces) / 3 + self._mass[:, 0] * STANDARD_GRAVITY / self._longest
            )
        noise = _ROUNDING * np.abs(x).max() * self._firmness * (1 + _PENALTY_GAIN * bool(self._potentials))
        allowed = tolerance * STANDARD_GRAVITY * self._mass + noise[:, None]
        energy, gradient = self._linearise(x)
        first = np.abs(gradient / allowed).max()
        goal = 0.03 * first  # The multipliers are updated once the residual is this small.
        for _ in range(MAX_STEPS):
            residual = np.abs(gradient / allowed).max()
            if residual <= max(goal, 1):
                for potential in self._potentials:
                    potential.update_multipliers(x)
                energy, gradient = self._linearise(x)
                if (residual := np.abs(gradient / allowed).max()) <= 1:
                    return True
                goal = 0.03 * residual
            fresh, size = self._factors is None, np.linalg.norm(gradient / allowed)
            if fresh:
                self._refactorise(x)
            if self._factors is None or not np.isfinite(residual):
                return False
            x, energy, gradient, share = self._search(x, energy, gradient)
            on_step(done := max(done, 1 - np.log1p(residual) / np.log1p(max(first, 1))))
            if np.linalg.norm(gradient / allowed) > _STALE * size:
                self._factors = None
            if fresh and share == 1:
                self._shift = self._shift / 3 if self._shift > 1e-3 * _MIN_SHIFT else 0.0
            elif fresh and share < 0.1:
                self._shift = max(2 * self._shift, _MIN_SHIFT)
        return False
