"""Time and memory for each vertex of the self-colliding drape, at 64×64 and at ten times the vertices.

    python tests/benchmarks/scaling.py

Exit status: 0 if both stay within 2×, and 1 if not.
"""

import sys
import time
import tracemalloc

from workloads import drape

from drapelab import Simulation

SIDES, FRAMES, LIMIT = (64, 203), 75, 2


def measure(side, method):
    """Microseconds a frame, and peak kilobytes, for each vertex."""
    scene = drape(side)
    tracemalloc.start()
    simulation = Simulation(scene, method)
    started = time.perf_counter()
    simulation.step(FRAMES)
    seconds, (_, peak) = time.perf_counter() - started, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return 1e6 * seconds / FRAMES / side**2, peak / 1e3 / side**2


def main():
    all_met = True
    for method in ("xpbd", "vbd"):
        Simulation(drape(SIDES[0]), method).step()  # compiles
        small, large = (measure(side, method) for side in SIDES)
        for unit, before, after in zip(("µs a frame", "kB"), small, large, strict=True):
            print(f"{method:<5} {before:6.2f} and {after:6.2f} {unit} for each vertex: {after / before:.2f}×")
            all_met &= after / before <= LIMIT
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
