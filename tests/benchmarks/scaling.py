"""Drapelab against itself: on two threads, on a finer mesh, on busy cores, and its memory."""

import multiprocessing
import time

import numpy as np
from contenders import Drapelab
from measuring import Row, apart, in_turns, peak_bytes
from workloads import FABRIC, drape, hanging_cloth

from drapelab import Scene, Simulation
from drapelab.solver.simd.team import usable_cores

MILLION_SIDE, KILOBYTES_A_VERTEX = 1000, 1.5
DRAPE_SIDES, DRAPE_FRAMES = (64, 203), 75


def spin():
    while True:
        pass


def threads(method, turns, busy):
    scene = hanging_cloth(256)
    two, one = sides = [Drapelab(scene, method, threads=count) for count in (2, 1)]
    in_turns(sides, 1)
    hogs = [multiprocessing.Process(target=spin, daemon=True) for _ in range(usable_cores() * busy)]
    for hog in hogs:
        hog.start()
    times = in_turns(sides, turns)
    for hog in hogs:
        hog.kill()
    is_same, work = np.array_equal(one.positions(), two.positions()), f"{method.upper()} cloth 256, 2 threads"
    if busy:  # a frame then has a whole core or half of one, so a median would be either
        return Row(work, "1 thread, busy", *map(np.mean, times), most=1.25, is_sound=is_same)
    return Row(
        work, "1 thread", *map(np.median, times), least=1.6, note="bit-identical" * is_same, is_sound=is_same
    )


def finer(method, turns):
    times = in_turns([Drapelab(hanging_cloth(side), method) for side in (256, 64)], turns)
    each = [1e3 * np.median(own) / side**2 for own, side in zip(times, (256, 64), strict=True)]
    return Row(f"{method.upper()} cloth 256, a vertex", "cloth 64", *each, most=1.3, unit="us")


def finer_drape(method):
    each = []
    for side in DRAPE_SIDES:
        ours, started = Drapelab(drape(side), method), time.perf_counter()
        ours.advance(DRAPE_FRAMES)
        each.insert(0, 1e6 * (time.perf_counter() - started) / DRAPE_FRAMES / side**2)
    return Row(f"{method.upper()} drape 203, a vertex", "drape 64", *each, most=2, unit="us")


def memory(method):
    """The rise of the process's peak, building included."""
    peaks = []
    for side in (8, MILLION_SIDE):
        cloth = {"resolution": side, "pins": [{"vertices": [0, side - 1]}], "material": FABRIC}
        Simulation(Scene(cloth=[cloth], solver={"substeps": 1, "fps": 600}), method).step(2)
        peaks.append(peak_bytes())
    each = (peaks[1] - peaks[0]) / 1e3 / MILLION_SIDE**2
    return Row(
        f"{method.upper()} memory, 1e6 vertices", "the limit", each, KILOBYTES_A_VERTEX, most=1, unit="kB"
    )


def rows(options):
    turns = max(options.turns // 2, 1)
    for method in ("xpbd", "vbd"):
        yield apart(threads, method, turns, False)
        yield apart(threads, method, turns, True)
        yield apart(finer, method, turns)
        yield apart(finer_drape, method)
        yield apart(memory, method)
