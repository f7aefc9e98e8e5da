"""`drapelab claim`: runs one of the experiments, says whether its claims hold, and plots it."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from drapelab.app.export import charts
from drapelab.app.files import replacing
from drapelab.app.view.colours import TEXT
from drapelab.scenes.analysis.claims import CLAIMS, Plot
from drapelab.solver.methods import METHODS


def _figure(plots: list[Plot]) -> Figure:
    labels = [(plot.x_label, plot.y_label) for plot in plots]
    figure, row = charts.chart((4.5 * max(len(plots), 1.5), 3.6), labels)
    for axes, plot in zip(row, plots, strict=True):
        for index, (name, curve) in enumerate(plot.curves.items()):
            known, method = np.isfinite(curve), METHODS.get(name)
            colour, label = (method.colour, name.upper()) if method else (TEXT, f"XPBD, {name}")
            # Later curves are thinner, so that curves that agree all show.
            style, width = ("o-", 3.5 - index) if method else ("s:", 1.5)
            x, y = np.array(plot.values)[known], np.array(curve)[known]
            axes.plot(x, y, style, c=colour, label=label, lw=width, ms=width + 3)
        axes.set_xticks(plot.values)
        axes.minorticks_off()
        if np.divide(*axes.get_ylim()) > 0.005:  # too few decades to label
            axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter("{x:g}")
    row[0].legend(frameon=False, labelcolor=TEXT)
    return figure


def claim(name: str, out: Path | None) -> int:
    """Carries out `drapelab claim`, and returns its exit status."""
    with replacing(out) if out else nullcontext() as file:
        plots, checks = CLAIMS[name]()
        if file:
            _figure(plots).savefig(file, format="png", dpi=110, metadata={"Software": None})
    for check in checks:
        print(f"{'Holds' if check.holds else 'Fails'}: {check.claim} ({check.evidence})")
    return 0
