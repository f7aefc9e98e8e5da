"""The strip of live plots under the panes, with a line for each method."""

from collections.abc import Sequence

import numpy as np
from imgui_bundle import imgui, implot

from drapelab.app.camera import Rect
from drapelab.app.gui import theme
from drapelab.app.gui.theme import px, rgba
from drapelab.app.gui.widgets import text
from drapelab.app.pane import Picture
from drapelab.app.readings import QUANTITIES
from drapelab.solver.methods import SOLVERS

HEIGHT = 190
_LEAST = 1e-12  # on a log axis
_ACROSS = 4  # plots in a row


def height_for(names: Sequence[str]) -> int:
    return int(px(HEIGHT)) * -(-len(names) // _ACROSS)


def _fit_decades(values: np.ndarray) -> None:
    """ImPlot pads a fit linearly, which takes a log axis below zero."""
    decades = np.log10(np.maximum([values.min(), values.max()], _LEAST))
    implot.setup_axis_scale(implot.ImAxis_.y1, implot.Scale_.log10)
    low, high = 10 ** np.floor(decades + np.array([0, 1]))
    implot.setup_axis_limits(implot.ImAxis_.y1, low, high, implot.Cond_.always)


def _plot(name: str, pictures: Sequence[Picture], size: tuple[float, float]) -> None:
    quantity, flags = QUANTITIES[name], implot.Flags_
    known = {p.method: (p.readings, np.isfinite(p.readings[name])) for p in pictures}
    imgui.begin_group()
    empty = not any(finite.any() for _, finite in known.values())
    text(f"{name.capitalize()}, {quantity.unit}" + (": none to show" if empty else ""), theme.FAINT)
    if implot.begin_plot(f"##{name}", size, flags.canvas_only | flags.no_inputs | flags.no_frame):
        is_log, fit = quantity.log and not empty, implot.AxisFlags_.auto_fit
        implot.setup_axes("", "", fit, 0 if is_log else fit)
        if is_log:
            _fit_decades(np.concatenate([readings[name][finite] for readings, finite in known.values()]))
        for method, (readings, finite) in known.items():
            values = np.maximum(readings[name][finite], _LEAST if is_log else -np.inf)
            spec = implot.Spec(line_color=rgba(SOLVERS[method].colour), line_weight=px(1.5))
            implot.plot_line(method, readings["time"][finite], values, spec=spec)
        implot.end_plot()
    imgui.end_group()


def draw_plots(names: Sequence[str], pictures: Sequence[Picture], strip: Rect) -> None:
    flags, style = imgui.WindowFlags_, imgui.get_style()
    imgui.set_next_window_pos(strip[:2])
    imgui.set_next_window_size(strip[2:])
    imgui.begin("plots", flags=flags.no_decoration | flags.no_move | flags.no_background | flags.no_inputs)
    imgui.push_font(None, 13)
    implot.push_style_var(implot.StyleVar_.fit_padding, imgui.ImVec2(0, 0.12))
    implot.push_style_var(implot.StyleVar_.plot_padding, imgui.ImVec2(px(6), px(4)))
    across, rows, room = min(len(names), _ACROSS), -(-len(names) // _ACROSS), imgui.get_content_region_avail()
    width = max((room.x + style.item_spacing.x) / across - style.item_spacing.x, 1)
    height = max(
        (room.y + style.item_spacing.y) / rows - imgui.get_text_line_height() - 2 * style.item_spacing.y, 1
    )
    for index, name in enumerate(names):
        if index % across:
            imgui.same_line()
        _plot(name, pictures, (width, height))
    implot.pop_style_var(2)
    imgui.pop_font()
    imgui.end()
