"""A thousand small cloths that never touch, against one cloth with as many vertices."""

import numpy as np
from measuring import Row, apart, peak_bytes, timed
from workloads import FABRIC

from drapelab import Scene, Simulation

COUNT, SIDE, SPACING = 1000, 5, 0.025  # Each small cloth has SIDE × SIDE vertices, SPACING metres apart.
SECONDS_TO_START = 5


def hanging(side, **keys):
    pins = [{"vertices": [0, side - 1]}]
    return {"resolution": side, "size": SPACING * (side - 1), "pins": pins, "material": FABRIC, **keys}


def small_cloths(count):
    places = ([0.5 * (index % 32), 0, 0.5 * (index // 32)] for index in range(count))
    return [hanging(SIDE, name=f"cloth{index}", position=place) for index, place in enumerate(places)]


def cost(method, is_crowd):
    """The seconds to the end of the first frame, the ms of a frame, and the rise of the peak memory in MB."""
    Simulation(Scene(cloth=small_cloths(9)), method).step(2)  # This loads the kernels.
    cloths = small_cloths(COUNT) if is_crowd else [hanging(round(SIDE * COUNT**0.5))]
    before, made = peak_bytes(), []

    def start():
        made.append(Simulation(Scene(cloth=cloths), method, threads=1))
        made[0].step()

    seconds = timed(start) / 1e3
    return seconds, np.median([timed(made[0].step) for _ in range(20)]), (peak_bytes() - before) / 1e6


def rows(_):
    for method in ("xpbd", "vbd"):
        crowd, one = (apart(cost, method, is_crowd) for is_crowd in (True, False))
        work = f"{method.upper()} {COUNT:,} cloths"
        yield Row(f"{work}, a frame", "one cloth", crowd[1], one[1], most=2)
        yield Row(f"{work}, memory", "one cloth", crowd[2], one[2], most=2, unit="MB")
        yield Row(f"{work}, to start", "the limit", crowd[0], SECONDS_TO_START, most=1, unit="s")
