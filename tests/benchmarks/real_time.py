"""The default scene and a drape against the first release: on one thread and two, dragged, and from cold."""

import os
import subprocess
import sys
import tempfile
import time
import warnings

import numba
import numpy as np
from measuring import FRAMES_IN_A_TURN, Row, apart, peak_bytes, timed
from release import RELEASE, ROOT, both_sides, checkout_of_release, take_turns
from workloads import WORKLOADS, generated_drape

from drapelab import Simulation, load_scene
from drapelab.solver.simd import calls, team

METHODS, WORK = ("xpbd", "vbd"), ("tablecloth", "drape 64")
SPEED_UPS = {1: 2, 2: 2.8}  # by our number of threads; the release has one
DRAGS, FRAMES_BEFORE_A_DRAG = 3, 90
MEMORY_SIDE, MEMORY_FRAMES, KILOBYTES_A_VERTEX = 128, 90, 3
FIRST_FRAME = (
    "import drapelab, sys; drapelab.Simulation(drapelab.load_scene('tablecloth'), sys.argv[1]).step()"
)


def frames(sides, method, work, threads, turns):
    for side, count in zip(sides, (threads, 1), strict=True):
        side.ask(work, method, count, 1)
    title = f"{method.upper()} {work}" + ", 2 threads" * (threads > 1)
    return Row(title, RELEASE, *take_turns(sides, [()] * turns).mean(axis=1), least=SPEED_UPS[threads])


def dragged(sides, method, turns):
    """A drag is chaotic, so the two sides soon differ. The frames of several are pooled."""
    times = []
    for number in range(DRAGS):
        for side in sides:
            side.ask("tablecloth", method, 1, FRAMES_BEFORE_A_DRAG)
        times.append(take_turns(sides, [(number, turn * FRAMES_IN_A_TURN) for turn in range(turns)]))
    slow = np.percentile(np.concatenate(times, axis=1), 95, axis=1)
    return Row(f"{method.upper()} drag, 95th percentile", RELEASE, *slow, least=3)


def cold_start(method):
    """The best of three, since one start is too long for the two sides to share a busy moment."""

    def seconds(checkout):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"PYTHONPATH": str(checkout / ".pkg"), "NUMBA_CACHE_DIR": cache}
            command = [sys.executable, "-c", FIRST_FRAME, method]
            return timed(lambda: subprocess.run(command, env=environment, check=True)) / 1e3

    both = np.min([[seconds(each) for each in (ROOT, checkout_of_release())] for _ in range(3)], axis=0)
    return Row(f"{method.upper()} tablecloth, from cold", RELEASE, *both, least=3, unit="s")


@numba.njit
def _share_in_stages(rows, repeats):
    """Replay a program on one thread, and return the share of the time that its parallel stages take."""
    started, ticks = calls.clock(), 0
    for _ in range(repeats):
        at = 0
        while at < len(rows):
            first, second, _, role = rows[at]
            if role >= calls.JUMP_IF_CLEAR:
                at += second if calls.is_set(first) == (role == calls.JUMP_IF_SET) else 1
                continue
            before = calls.clock()
            calls.call_kernel(first, second)
            at, ticks = at + 1, ticks + (role != calls.ALONE) * (calls.clock() - before)
    return ticks / (calls.clock() - started)


def serial_share(method, work, turns):
    """The share of a frame's work, Python's included, that no second thread can take."""
    warnings.simplefilter("ignore")
    parallel = []

    def run(_, schedule, repeats):
        started = time.perf_counter()
        parallel.append(_share_in_stages(schedule.calls, repeats) * 1e3 * (time.perf_counter() - started))
        return 0.0

    team.ThreadTeam.run = run
    simulation = Simulation(WORKLOADS[work]() if work in WORKLOADS else load_scene(work), method, threads=2)
    simulation.step()
    parallel.clear()
    count = turns * FRAMES_IN_A_TURN
    whole = timed(lambda: simulation.step(count))
    return Row(
        f"{method.upper()} {work}, serial",
        "the frame",
        (whole - sum(parallel)) / count,
        whole / count,
        most=0.2,
    )


def memory(method):
    """The rise of the process's peak, while a fine sheet falls and crumples."""
    warnings.simplefilter("ignore")
    peaks = []
    for side in (8, MEMORY_SIDE):
        Simulation(generated_drape(side), method, substeps=20, threads=1).step(MEMORY_FRAMES)
        peaks.append(peak_bytes())
    each = (peaks[1] - peaks[0]) / 1e3 / MEMORY_SIDE**2
    return Row(
        f"{method.upper()} drape {MEMORY_SIDE}, a vertex",
        "the limit",
        each,
        KILOBYTES_A_VERTEX,
        most=1,
        unit="kB",
    )


def rows(options):
    with both_sides() as sides:
        for method in METHODS:
            for threads in SPEED_UPS:
                yield from (frames(sides, method, work, threads, options.turns) for work in WORK)
            yield dragged(sides, method, options.turns)
    for method in METHODS:
        yield from (apart(serial_share, method, work, options.turns) for work in WORK)
        yield apart(memory, method)
        yield cold_start(method)
