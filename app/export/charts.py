"""The look of the plots that are written to files."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BACKGROUND, INK, FAINT, RULE = "#181a20", "#e6e9ef", "#9aa3b2", "#2c313c"


def chart(size: tuple[float, float], labels: Sequence[tuple[str, str]]) -> tuple[Figure, list[Axes]]:
    """Plots in a row, with their labels across and up. Both axes are logarithmic."""
    figure, plots = Figure(size, layout="constrained", facecolor=BACKGROUND), []
    for index, (across, up) in enumerate(labels, 1):
        axes = figure.add_subplot(1, len(labels), index, xscale="log", yscale="log", facecolor="none")
        axes.set_xlabel(across, color=INK)
        axes.set_ylabel(up, color=INK)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="both", colors=FAINT)
        axes.spines[:].set_color(RULE)
        axes.grid(color=RULE)
        plots.append(axes)
    return figure, plots
