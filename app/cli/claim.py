"""`drapelab claim`: runs one of the experiments, says whether its claims hold, and plots it."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from drapelab.app.export import charts
from drapelab.app.files import replacing
from drapelab.scenes.analysis.claims import CLAIMS, Plot
from drapelab.solver.methods import METHODS


def _figure(plots: list[Plot]) -> Figure:
    figure, row = charts.chart((4.5 * max(len(plots), 1.5), 3.6), [(plot.across, plot.up) for plot in plots])
    for axes, plot in zip(row, plots, strict=True):
        for index, (name, curve) in enumerate(plot.curves.items()):
            known, method = np.isfinite(curve), METHODS.get(name)
            look = ("o-", method.colour, name.upper()) if method else ("s:", charts.INK, f"XPBD, {name}")
            width = 3.5 - index if method else 1.5  # thinner on top, so that curves that agree all show
            axes.plot(
                np.array(plot.values)[known],
                np.array(curve)[known],
                look[0],
                c=look[1],
                label=look[2],
                lw=width,
                ms=width + 3,
            )
        axes.set_xticks(plot.values)
        axes.minorticks_off()
        if np.divide(*axes.get_ylim()) > 0.005:  # too few decades to label
            axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter("{x:g}")
    row[0].legend(frameon=False, labelcolor=charts.INK)
    return figure


def claim(name: str, out: Path | None) -> int:
    with ExitStack() as stack:
        file = stack.enter_context(replacing(out)) if out else None
        plots, verdicts = CLAIMS[name]()
        if file:
            _figure(plots).savefig(file, format="png", dpi=110, metadata={"Software": None})
    for verdict in verdicts:
        print(f"{'Holds' if verdict.holds else 'Fails'}: {verdict.claim} ({verdict.figures})")
    return 0
