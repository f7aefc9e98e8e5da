"""The side panel: the scene, the method and its budget, the material and the world."""

from functools import cache

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from drapelab.app.desk import Desk
from drapelab.app.gui import theme
from drapelab.app.gui.body_panel import BodyPanel
from drapelab.app.gui.fields import Fields
from drapelab.app.gui.theme import px
from drapelab.app.gui.widgets import Widgets, heading, strong, text
from drapelab.app.gui.world_panel import WorldPanel
from drapelab.app.readings import QUANTITIES
from drapelab.scenes.scene import bundled_names, load_scene
from drapelab.scenes.schema import CommonSolver
from drapelab.solver.methods import METHODS, SOLVERS

WIDTH = 344
_COMPARE_WIDTH = 76
_BUDGET = ("substeps", "iterations")


@cache
def _describe(scene: str) -> tuple[str, str]:
    if scene not in bundled_names():
        return scene, "Open it again, from the start."
    loaded = load_scene(scene)
    return loaded.title, loaded.description


def _share_of_row(count: int, reserved: float) -> float:
    return (imgui.get_content_region_avail().x - reserved) / count - imgui.get_style().item_spacing.x


class Panel:
    def __init__(self, widgets: Widgets, desk: Desk) -> None:
        self._widgets, self._desk, self._fields = widgets, desk, Fields(widgets, desk)
        self._bodies, self._world = BodyPanel(self._fields), WorldPanel(self._fields)

    def draw(self, height: int) -> None:
        imgui.set_next_window_pos((0, 0))
        imgui.set_next_window_size((px(WIDTH), height))
        flags = imgui.WindowFlags_
        imgui.begin("panel", flags=flags.no_title_bar | flags.no_resize | flags.no_move | flags.no_background)
        self._scene()
        self._methods()
        self._budget()
        self._options()
        self._bodies.draw()
        self._world.draw()
        self._plots()
        self._rendering()
        imgui.end()

    def _scene(self) -> None:
        desk, scene = self._desk, self._desk.snapshot.scene
        strong("Drapelab", size=22)
        side = px(28)
        imgui.same_line(imgui.get_cursor_pos_x() + imgui.get_content_region_avail().x - side)
        if self._widgets.button("help", icons.ICON_FA_QUESTION, "The controls (F1).", side):
            desk.show_help = not desk.show_help
        help = "The scene. [ and ] go to the previous and the next."
        if chosen := self._widgets.menu("scene", "", help, scene.title, desk.scenes, _describe):
            desk.load(chosen)
        if scene.description:
            text(scene.description, theme.FAINT, wrap=0)

    def _methods(self) -> None:
        desk, widgets = self._desk, self._widgets
        heading("Method")
        width, comparing = _share_of_row(len(SOLVERS), px(_COMPARE_WIDTH)), len(desk.methods) > 1
        for number, (name, method) in enumerate(SOLVERS.items(), 1):
            lit = method.colour if name == desk.focus else None
            help = f"{method.summary} Key {number}."
            if widgets.button(f"method/{name}", name.upper() if name in METHODS else "REF", help, width, lit):
                if comparing and name in desk.methods:
                    desk.focus = name
                else:
                    desk.use_methods((name,))
            imgui.same_line()
        help = "The methods side by side, under one hand. Each pane costs a core. Key C."
        if widgets.button("compare", "Compare", help, px(_COMPARE_WIDTH), theme.TEXT if comparing else None):
            desk.toggle_comparison()
        if comparing:
            self._pane_choice(width)
        text(SOLVERS[desk.focus].summary, theme.FAINT, wrap=0)

    def _pane_choice(self, width: float) -> None:
        desk, start = self._desk, imgui.get_cursor_pos_x()
        for index, name in enumerate(SOLVERS):
            imgui.set_cursor_pos_x(
                start
                + (width - imgui.get_frame_height()) / 2
                + index * (width + imgui.get_style().item_spacing.x)
            )
            if self._widgets.checkbox(
                f"pane/{name}", "", f"A pane for {name.upper()}.", name in desk.methods
            ):
                desk.use_methods(tuple(each for each in SOLVERS if (each in desk.methods) != (each == name)))
            imgui.same_line()
        imgui.set_cursor_pos_x(start + len(SOLVERS) * (width + imgui.get_style().item_spacing.x))
        text("Panes", theme.FAINT)

    def _budget(self) -> None:
        desk = self._desk
        keys = {name: _BUDGET if name in METHODS else _BUDGET[:1] for name in SOLVERS}
        budget = {
            key: desk.get(f"solver.{desk.focus}.{key}") or desk.get(f"solver.{key}")
            for key in keys[desk.focus]
        }
        shared = not any(desk.get(f"solver.{method}.{key}") for method in SOLVERS for key in keys[method])
        table = "solver" if shared else f"solver.{desk.focus}"
        for key in budget:
            count = self._fields.number(f"solver.{key}", CommonSolver.model_fields[key], budget[key])
            if count is not None:
                desk.set({f"{table}.{key}": count})
        help = "Untick it to give each method its own substeps and iterations."
        if self._widgets.checkbox("shared budget", "One budget for all methods", help, shared):
            table = f"solver.{desk.focus}" if shared else "solver"
            desk.set({f"{table}.{key}": count for key, count in budget.items()})

    def _options(self) -> None:
        name = self._desk.focus
        options = SOLVERS[name].Options.model_fields
        if options and self._widgets.fold(
            "options", f"{name.upper() if name in METHODS else 'The reference'}'s options"
        ):
            for option, info in options.items():
                self._fields.edit(f"solver.{name}.{option}", info)

    def _plots(self) -> None:
        shown, start = self._desk.plots, imgui.get_cursor_pos_x()
        for index, name in enumerate(QUANTITIES if self._widgets.fold("plots", "Plots (G)") else ()):
            if index % 2:
                imgui.same_line(start + px(WIDTH / 2 - 14))
            if self._widgets.checkbox(
                f"plot/{name}", name.capitalize(), QUANTITIES[name].help, name in shown
            ):
                self._desk.show_plots(tuple(each for each in QUANTITIES if (each in shown) != (each == name)))

    def _rendering(self) -> None:
        help = "Multisampling and finer shadows. It is slow without a graphics card."
        if self._widgets.checkbox("fine", "Fine rendering", help, self._desk.fine):
            self._desk.fine = not self._desk.fine
