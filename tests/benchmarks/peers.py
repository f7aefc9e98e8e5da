"""Time Drapelab beside pypbd and Newton: the same meshes, one thread, 10 substeps of 1 iteration.

    pip install -e ".[benchmark]"
    python tests/benchmarks/peers.py

Exit status: 0 if every target is met, 1 on a miss, 2 if a peer is not installed.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from contenders import Drapelab, NewtonVBD, PypbdXPBD
from workloads import WORKLOADS

from drapelab import DivergedError

FRAMES_IN_A_TURN = 5  # short turns, so that a busy moment slows both sides
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
EXPLODED_STRAIN = 1.0  # a mean beyond this is no simulation, though every number is finite
PEERS = {"pypbd": PypbdXPBD, "newton": NewtonVBD}
TARGETS = {
    ("cloth 64", "xpbd", "pypbd"): 3,
    ("beam 40", "xpbd", "pypbd"): 5,
    ("cloth 64", "vbd", "newton"): 8,
    ("beam 40", "vbd", "newton"): 8,
    ("drape 64", "xpbd", "newton"): 15,
    ("drape 64", "vbd", "newton"): 15,
}
DRAPE_FRAMES = 75  # its frames differ widely, so it takes their mean, from the start
ROW = "{:<9} {:<6} {:<7} {:>8} {:>8} {:>6} {:>6}  {:<23} {:<23} {}"
HEADINGS = "workload", "method", "peer", "our ms", "peer ms", "ratio", "target", "ours", "peer's", ""


class Result(NamedTuple):
    milliseconds: float
    mean_strain: float
    tip_drop: float | None

    @property
    def exploded(self):
        return not self.mean_strain < EXPLODED_STRAIN

    def __str__(self):
        if self.exploded or self.tip_drop is None:
            return f"mean strain {self.mean_strain:.2%}"
        return f"tip drop {self.tip_drop:.3f} m"


def summarise(seconds, body, rest, positions):
    ends = body.edges.T
    lengths, rest_lengths = (np.linalg.norm(x[ends[0]] - x[ends[1]], axis=1) for x in (positions, rest))
    tip = np.isclose(rest[:, 0], 1)
    drop = np.mean(rest[tip, 1] - positions[tip, 1]) if len(body.tets) else None
    return Result(1e3 * seconds, np.mean(np.abs(lengths / rest_lengths - 1)), drop)


def timed(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def race(workload, method, peer, turns):
    """Our result and the peer's."""
    drapes = workload.startswith("drape")
    Drapelab(WORKLOADS[workload](), method).advance()  # compiles; Newton does so as it records its graph
    ours = Drapelab(WORKLOADS[workload](), method)
    rest = ours.positions()
    seconds = {ours: [], PEERS[peer](ours.body): []}
    for _ in range(DRAPE_FRAMES // FRAMES_IN_A_TURN if drapes else turns):
        for side, times in seconds.items():
            times.extend(timed(side.advance) for _ in range(FRAMES_IN_A_TURN))
    typical = np.mean if drapes else np.median
    return [summarise(typical(times), ours.body, rest, side.positions()) for side, times in seconds.items()]


def report(contest, ours, theirs):
    """Print a row, and say whether it meets its target."""
    ratio, target = theirs.milliseconds / ours.milliseconds, TARGETS[contest]
    verdict = "EXPLODED" if ours.exploded else "met" if ratio >= target else "MISSED"
    figures = f"{ours.milliseconds:.2f}", f"{theirs.milliseconds:.2f}", f"{ratio:.2f}×", f"{target}×"
    print(ROW.format(*contest, *figures, str(ours), str(theirs), verdict), flush=True)
    return verdict == "met"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--turns", type=int, default=24, help=f"timed turns of {FRAMES_IN_A_TURN} frames")
    turns = parser.parse_args().turns
    if turns < 1:
        parser.error("--turns must be at least 1")
    if absent := [package for package in PEERS if find_spec(package) is None]:
        parser.exit(2, f'Not installed: {", ".join(absent)}. Run: pip install -e ".[benchmark]"\n')

    print("Wall time of a frame (the median; for the drape, the mean), and the shape at the end.")
    print(ROW.format(*HEADINGS), flush=True)
    # A new process for each race: libraries read these as they load, and pypbd has one global world.
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    all_met = True
    for contest in TARGETS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                all_met &= report(contest, *process.submit(race, *contest, turns).result())
            except DivergedError as error:
                print(f"{contest[0]}: {error}")
                all_met = False
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
