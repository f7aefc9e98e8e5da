"""The side panel: the scene, the method and its budget, the material and the world."""

from functools import cache

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from drapelab.app.desk import Desk
from drapelab.app.gui import theme
from drapelab.app.gui.body_panel import BodyPanel
from drapelab.app.gui.fields import Fields
from drapelab.app.gui.method_panel import MethodPanel
from drapelab.app.gui.theme import px
from drapelab.app.gui.widgets import Widgets, strong, text
from drapelab.app.gui.world_panel import WorldPanel
from drapelab.app.readings import QUANTITIES
from drapelab.scenes.scene import bundled_names, load_scene

WIDTH = 344


@cache
def _describe(scene: str) -> tuple[str, str]:
    if scene not in bundled_names():
        return scene, "Open it again, from the start."
    loaded = load_scene(scene)
    return loaded.title, loaded.description


class Panel:
    def __init__(self, widgets: Widgets, desk: Desk) -> None:
        self._widgets, self._desk, self._fields = widgets, desk, Fields(widgets, desk)
        self._method = MethodPanel(self._fields)
        self._bodies, self._world = BodyPanel(self._fields), WorldPanel(self._fields)

    def draw(self, height: int) -> None:
        imgui.set_next_window_pos((0, 0))
        imgui.set_next_window_size((px(WIDTH), height))
        flags = imgui.WindowFlags_
        imgui.begin("panel", flags=flags.no_title_bar | flags.no_resize | flags.no_move | flags.no_background)
        self._scene()
        self._method.draw()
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

    def _plots(self) -> None:
        shown, start = self._desk.mode.plots, imgui.get_cursor_pos_x()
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
