"""What is written over the panes: method and figures, the bodies' names, the hand and the legend."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from imgui_bundle import imgui

from drapelab.app.camera import Lens, Rect
from drapelab.app.gui import theme
from drapelab.app.gui.scale import with_prefix
from drapelab.app.gui.theme import packed, px
from drapelab.app.gui.widgets import strong, text
from drapelab.app.picture import Picture
from drapelab.app.views import Legend
from drapelab.scenes.analysis.fabric_tests import Readout
from drapelab.solver.methods import SOLVERS

CARD_HEIGHT = 96
_MOST_NAMES = 12


@contextmanager
def floating(
    name: str, at: tuple[float, float], pivot: tuple[float, float], opacity: float = 0.0, inputs: bool = False
) -> Iterator[None]:
    """A window that fits its contents, with the point `pivot` (from 0 to 1) of it at `at`."""
    flags = imgui.WindowFlags_
    chosen = flags.no_decoration | flags.always_auto_resize | flags.no_move | flags.no_focus_on_appearing
    imgui.set_next_window_pos(at, pivot=pivot)
    imgui.set_next_window_bg_alpha(opacity)
    imgui.begin(name, flags=chosen if inputs else chosen | flags.no_inputs | flags.no_bring_to_front_on_focus)
    yield
    imgui.end()


def window_rect() -> Rect:
    corner, size = imgui.get_window_pos(), imgui.get_window_size()
    return Rect(int(corner.x), int(corner.y), int(size.x), int(size.y))


def _outline(readout: Readout, colour: str) -> None:
    """The shadow of a draped disc, between the plate and the flat disc."""
    assert readout.outline is not None
    radius, layer = px(52), imgui.get_window_draw_list()
    centre = np.add(tuple(imgui.get_cursor_screen_pos()), radius + px(2))
    points = (centre + radius * readout.outline).tolist()
    layer.add_circle(centre.tolist(), radius, packed(theme.FAINT, 0.6))
    layer.add_concave_poly_filled(points, packed(colour, 0.85))
    layer.add_circle_filled(centre.tolist(), radius * readout.plate, packed(theme.HOVER))
    imgui.dummy((2 * radius + px(4),) * 2)


def _readout(readout: Readout, colour: str, wrap: float) -> None:
    text(readout.summary, wrap=wrap)
    if readout.unit:
        asked = "" if readout.asked is None else f"Asked {with_prefix(readout.asked, readout.unit)}, "
        got = "out of range" if readout.delivered is None else with_prefix(readout.delivered, readout.unit)
        text(f"{asked}{'delivered' if asked else 'Delivered'} {got}", colour, wrap=wrap)
    if readout.outline is not None:
        _outline(readout, colour)


def _card(picture: Picture, rect: Rect, top: float, brief: bool) -> float:
    """Returns where the next one would start."""
    wrap = max(rect.width - px(28), px(60))
    with floating(f"card {picture.label}", (rect.x + px(8) * brief, top), (0, 0), opacity=0.7 * brief):
        imgui.push_clip_rect(rect[:2], (rect.x + rect.width, rect.y + rect.height), True)
        strong(picture.label, picture.colour, 22)
        sweeps = "converged" if SOLVERS[picture.method].converges else picture.budget.iterations
        unit = "ms a frame" if picture.device == "cpu" else "ms on the GPU"
        cost = "" if picture.step_ms is None else f"     {picture.step_ms:.1f} {unit}"
        if imgui.get_item_rect_size().x + imgui.calc_text_size(f"000 × {sweeps}     00.0 {unit}").x < wrap:
            imgui.same_line(0, px(10))
            imgui.set_cursor_pos_y(imgui.get_cursor_pos_y() + px(5))
        text(f"{picture.budget.substeps} × {sweeps}{cost}")
        mean, largest = (f"{100 * share:.{2 if share < 0.1 else 0}f}" for share in picture.strain[::-1])
        if picture.figures:
            text(f"Strain {mean} % mean, {largest} % at most", theme.FAINT, wrap)
        if picture.contacts and not brief:
            count = f"{picture.contacts:,} contact" + "s" * (picture.contacts > 1)
            share = f", {picture.contact_ms:.1f} ms of the frame" * (picture.device == "cpu")
            text(count + share, theme.FAINT, wrap)
        if picture.grab_force:
            text(f"Pull {with_prefix(picture.grab_force, 'N')}")
        if picture.finding.line:
            text(picture.finding.line, wrap=wrap)
        for readout in picture.readouts:
            _readout(readout._replace(outline=None) if brief else readout, picture.colour, wrap)
        if picture.remark:
            text(picture.remark, theme.WARNING, wrap=wrap)
        imgui.pop_clip_rect()
        return imgui.get_cursor_screen_pos().y + px(8)


def _hand(layer: imgui.ImDrawList, picture: Picture, lens: Lens) -> None:
    if picture.grab:
        _, target, point = picture.grab
        pixels, depths = lens.project(np.array([point, target]))
        if (depths > 0).all():
            (held, hand), colour = pixels.tolist(), packed(picture.colour)
            layer.add_line(held, hand, colour, px(2))
            layer.add_circle_filled(held, px(4), packed(theme.TEXT))
            layer.add_circle(hand, px(9), colour, thickness=px(2))


def _names(layer: imgui.ImDrawList, picture: Picture, lens: Lens) -> None:
    """Above each body, leaving out any that would cover another body or an earlier name."""
    bodies = [lens.project(points) for points in picture.outlines]
    taken = [(points.min(axis=0), points.max(axis=0)) for points, _ in bodies]
    for figure, (points, depths) in zip(picture.figures, bodies, strict=True):
        size = np.array(imgui.calc_text_size(figure.body.name))
        corner = np.array([points[:, 0].mean() - size[0] / 2, points[:, 1].min() - size[1] - px(8)]).round()
        covers = any((corner < high).all() and (low < corner + size).all() for low, high in taken)
        if not covers and (depths > 0).all():
            taken.append((corner, corner + size))
            layer.add_text(corner.tolist(), packed(theme.TEXT, 0.85), figure.body.name)


def _legend(layer: imgui.ImDrawList, legend: Legend, rect: Rect, lift: float) -> None:
    width, left = min(px(220), rect.width - px(48)), rect.x + px(28)
    top = rect.y + rect.height - lift - px(38)
    layer.add_text((left, top - px(21)), packed(theme.TEXT), legend.title)
    edges = np.linspace(left, left + width, len(legend.swatches) + 1).round().tolist()
    for start, end, swatch in zip(edges, edges[1:], legend.swatches, strict=False):
        layer.add_rect_filled((start, top), (end, top + px(10)), packed(swatch))
    for at, tick in zip(np.linspace(left, left + width, len(legend.ticks)), legend.ticks, strict=True):
        layer.add_text(
            (round(at - imgui.calc_text_size(tick).x / 2), top + px(12)), packed(theme.FAINT), tick
        )


def draw_stroke(start: np.ndarray, end: np.ndarray) -> None:
    layer = imgui.get_background_draw_list()
    layer.add_line(start.tolist(), end.tolist(), packed(theme.TEXT), px(2))
    layer.add_circle_filled(start.tolist(), px(4), packed(theme.TEXT))


def draw_box(start: np.ndarray, end: np.ndarray) -> None:
    layer, (low, high) = imgui.get_background_draw_list(), np.sort([start, end], axis=0).tolist()
    layer.add_rect_filled(low, high, packed(theme.ACCENT, 0.2))
    layer.add_rect(low, high, packed(theme.ACCENT))


def draw_overlays(panes: Sequence[tuple[Picture, Lens]], lift: float = 0.0, focus: int | None = None) -> None:
    """`lift` is the height in pixels that the toolbar takes from the lowest panes."""
    layer, overlaid = imgui.get_background_draw_list(), len(panes) > 1 and panes[0][1] is panes[1][1]
    bottom, top = max(lens.rect.y + lens.rect.height for _, lens in panes), panes[0][1].rect.y + px(8)
    for index, (picture, lens) in enumerate(panes):
        x, y, width, height = rect = lens.rect
        top = _card(picture, rect, top if overlaid else y, brief=overlaid)
        layer.push_clip_rect((x, y), (x + width, y + height))
        _hand(layer, picture, lens)
        if 1 < len(picture.figures) <= _MOST_NAMES and not (overlaid and index):
            _names(layer, picture, lens)
        if picture.drawing.legend and not (overlaid and index):
            _legend(layer, picture.drawing.legend, rect, lift if y + height == bottom else 0.0)
        if len(panes) > 1 and not overlaid:
            layer.add_rect((x, y), (x + width, y + height), packed(theme.PANEL), thickness=px(2))
            layer.add_rect_filled(
                (x + 1, y), (x + width - 1, y + px(6 if index == focus else 3)), packed(picture.colour)
            )
        layer.pop_clip_rect()
