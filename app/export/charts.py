"""The look of the plots that are written to files."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from drapelab.app.view.colours import FAINT, HOVER, PANEL, TEXT


def chart(size: tuple[float, float], labels: Sequence[tuple[str, str]]) -> tuple[Figure, list[Axes]]:
    """Returns a figure with a row of log-log plots, one for each pair of x and y labels.

    `size` is in inches.
    """
    figure, plots = Figure(size, layout="constrained", facecolor=PANEL), []
    for index, (across, up) in enumerate(labels, 1):
        axes = figure.add_subplot(1, len(labels), index, xscale="log", yscale="log", facecolor="none")
        axes.set_xlabel(across, color=TEXT)
        axes.set_ylabel(up, color=TEXT)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.tick_params(which="both", colors=FAINT)
        axes.spines[:].set_color(HOVER)
        axes.grid(color=HOVER)
        plots.append(axes)
    return figure, plots
