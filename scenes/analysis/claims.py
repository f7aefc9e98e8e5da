"""Small experiments that put the papers' claims to the test. Each gives curves, and says what they show."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from drapelab.scenes.analysis.fabric_tests import readouts_of
from drapelab.scenes.errors import DivergedError
from drapelab.scenes.runtime.run import Run
from drapelab.scenes.schema.scene import Scene, load_scene, with_keys
from drapelab.solver.diagnostics.forces import forces_on
from drapelab.solver.methods import METHODS
from drapelab.solver.methods.newton.reference import Reference

_LINKS = 19  # the papers' chains have 20 particles
PUBLISHED_FORCE_ERRORS = {50: 6.0, 100: 2.0, 1000: 0.5}  # % by iterations (Macklin et al. 2016)


class Plot(NamedTuple):
    across: str
    up: str
    values: Sequence[float]
    curves: dict[str, list[float]]  # by method, or by source; NaN where a run diverged


class Verdict(NamedTuple):
    claim: str
    holds: bool
    figures: str


class Outcome(NamedTuple):
    plots: list[Plot]
    verdicts: list[Verdict]


def _plot(across: str, up: str, values: Sequence[Any], measure: Callable[[str, Any], float]) -> Plot:
    def attempt(method: str, value: Any) -> float:
        try:
            return measure(method, value)
        except DivergedError:
            return np.nan

    return Plot(across, up, values, {name: [attempt(name, value) for value in values] for name in METHODS})


def _run(scene: Scene, method: str, substeps: int, iterations: int) -> Run:
    return Run(scene, {"solver.method": method, "solver.substeps": substeps, "solver.iterations": iterations})


def _trace(run: Run, frames: int, read: Callable[[Run], Any]) -> list[Any]:
    found = []
    for _ in range(frames):
        run.step()
        found.append(read(run))
    return found


def _chain(length: float, stiffness: float, tip_mass: float = 1.0, hanging: bool = False) -> Scene:
    """Particles of 1 kg on links of that length and stiffness, N/m, pinned at one end."""
    points = np.outer(np.arange(_LINKS + 1) * length, (0, -1, 0) if hanging else (1, 0, 0))
    material = {"density": 1 / length, "stretch": stiffness * length}
    ends = [{"vertices": [0], "mass": 0.5}, {"vertices": [_LINKS], "mass": tip_mass - 0.5}]
    rope = {"points": points, "material": material, "pins": [{"vertices": [0]}], "weights": ends}
    return Scene(rope=[rope], solver={"substeps": 1})


def _length(run: Run) -> float:
    return float(np.linalg.norm(np.diff(run.engine.state.x[: _LINKS + 1, :3], axis=0), axis=1).sum())


def drift() -> Outcome:
    """A band's stiffness, read as in a tensile test once it hangs still. PBD's k' is off."""
    changes = {"band.test": "tensile", "band.resolution": [6, 13], "world.drag": 12}
    band = with_keys(load_scene("drift"), changes | {"solver.pbd.iteration_correction": False})

    def delivered(method: str, substeps: int, iterations: int) -> float:
        run = _run(band, method, substeps, iterations)
        readout = _trace(run, 90, readouts_of)[-1][0]
        return (readout.delivered or np.nan) / (readout.asked or np.nan)

    up = "Stiffness delivered, over that asked for"
    plots = [
        _plot("Substeps, at one iteration", up, (20, 40, 80, 160), lambda m, n: delivered(m, n, 1)),
        _plot("Iterations, at 20 substeps", up, (1, 2, 4, 8), lambda m, n: delivered(m, 20, n)),
    ]
    spans = {name: np.concatenate([plot.curves[name] for plot in plots]) for name in ("pbd", "xpbd")}
    told = {
        name: f"from {each.min():.2f} to {each.max():.2f} times that asked for"
        for name, each in spans.items()
    }
    return Outcome(
        plots,
        [
            Verdict("PBD's stiffness drifts with the budget", np.ptp(spans["pbd"]) > 1, told["pbd"]),
            Verdict("XPBD's does not", np.ptp(spans["xpbd"]) < 0.1, told["xpbd"]),
        ],
    )


def substeps() -> Outcome:
    """The chain of Macklin et al. 2019, with 100 sweeps a frame shared out in different ways.

    Its mass ratio is 1000: the paper's 1e5 stretches it further than counts as diverged here.
    """
    chain, counts = _chain(0.01, 1e14, tip_mass=1e3, hanging=True), (1, 2, 4, 10, 25, 50, 100)

    def sag(method: str, count: int) -> float:
        return float(max(_trace(_run(chain, method, count, 100 // count), 300, _length)) - 0.01 * _LINKS)

    plot = _plot("Substeps, of 100 sweeps a frame", "Most stretch of the chain, m", counts, sag)
    return Outcome(
        [plot],
        [
            Verdict(
                f"Substeps beat iterations under {name.upper()}",
                curve[-1] < curve[0] / 2,
                f"{curve[0]:.3g} m at 1×100, {curve[-1]:.3g} m at 100×1",
            )
            for name, curve in plot.curves.items()
            if np.isfinite(curve).all()
        ],
    )


def forces() -> Outcome:
    """The force on the pin of a falling chain with α = 1e-8 m/N, over 100 frames of one substep."""
    chain, counts = _chain(0.1, 1e8), (20, 50, 100, 300, 1000)

    def support(run: Run) -> float:
        return float(np.linalg.norm(forces_on(run.engine, run.built.model.bodies[0])[0]))

    exact = np.array(_trace(_run(chain, Reference.name, 1, 1), 100, support))

    def error(method: str, count: int) -> float:
        return float(
            100 * np.abs(_trace(_run(chain, method, 1, count), 100, support) - exact).max() / exact.max()
        )

    plot = _plot("Iterations", "Worst error of the pin's force, % of peak", counts, error)
    plot.curves["published"] = [PUBLISHED_FORCE_ERRORS.get(count, np.nan) for count in counts]
    ours = dict(zip(counts, plot.curves["xpbd"], strict=True))
    return Outcome(
        [plot],
        [
            Verdict(
                f"XPBD's chain force is within {limit:g} % at {count} iterations",
                ours[count] <= limit,
                f"{ours[count]:.2g} %",
            )
            for count, limit in PUBLISHED_FORCE_ERRORS.items()
        ],
    )


def ratios() -> Outcome:
    """A chain swings for a second at 1×100: with a heavy tip, or with every other link stiffer."""

    def tips(method: str, stiffness: float, mass_ratio: float, stiffness_ratio: float) -> np.ndarray:
        run = _run(_chain(0.05, stiffness, mass_ratio), method, 1, 100)
        run.built.model.bodies[0].batches[0].size[1::2] *= stiffness_ratio  # no scene key does this
        return np.array(_trace(run, 60, lambda run: run.engine.state.x[_LINKS, :3].copy()))

    exact = cache(partial(tips, Reference.name))

    def error(method: str, *setting: float) -> float:
        return float(np.linalg.norm(tips(method, *setting) - exact(*setting), axis=1).max())

    up, values = "Furthest of the tip from the reference, m", (1, 10, 100, 1000, 10_000)
    plots = [
        _plot(
            "Mass ratio, on links of 1e8 N/m", up, values, lambda method, ratio: error(method, 1e8, ratio, 1)
        ),
        _plot(
            "Stiffness ratio, from 1e4 N/m", up, values, lambda method, ratio: error(method, 1e4, 1, ratio)
        ),
    ]
    heavy, stiff = ((plot.curves["vbd"][-1], plot.curves["xpbd"][-1]) for plot in plots)
    told = "{:.2g} m off at 10,000, and XPBD {:.2g} m"
    return Outcome(
        plots,
        [
            Verdict("VBD copes with a high mass ratio", heavy[0] < heavy[1] / 10, told.format(*heavy)),
            Verdict(
                "VBD struggles with a high stiffness ratio", stiff[0] > 10 * stiff[1], told.format(*stiff)
            ),
        ],
    )


CLAIMS = {claim.__name__: claim for claim in (drift, substeps, forces, ratios)}
