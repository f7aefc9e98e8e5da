"""The toolbar's upper row: the run so far, with its gestures, to scrub through, replay or save."""

from imgui_bundle import icons_fontawesome_6 as icons
from imgui_bundle import imgui

from drapelab.app.render import theme
from drapelab.app.render.theme import packed, px
from drapelab.app.window.gui.widgets import Widgets
from drapelab.app.window.workspace import Workspace

_HELP = (
    "Drag to rewind, as far as the lit part goes. Yellow marks are your gestures. Playing on repeats them, "
    "under any method or material that you choose meanwhile."
)


def _track(widgets: Widgets, workspace: Workspace, width: float) -> None:
    extent, corner, layer = (
        workspace.published.extent,
        imgui.get_cursor_screen_pos(),
        imgui.get_window_draw_list(),
    )
    frames, margin, middle = max(extent.end - extent.first, 1), px(7), corner.y + imgui.get_frame_height() / 2

    def at(frame: float) -> float:
        return corner.x + margin + (width - 2 * margin) * (frame - extent.first) / frames

    if widgets.area("timeline", _HELP, width):
        share = (imgui.get_mouse_pos().x - at(extent.first)) / (width - 2 * margin)
        wanted = extent.first + round(min(max(share, 0), 1) * frames)
        if wanted != workspace.sought_frame or imgui.is_item_activated():
            workspace.seek(wanted)
    for (start, end), colour, half in (
        ((extent.first, extent.first + frames), packed(theme.HOVER), px(3)),
        (extent.kept, packed(theme.ACCENT, 0.7), px(3)),
        *((gesture, packed(theme.WARNING), px(1.5)) for gesture in extent.gestures),
    ):
        layer.add_rect_filled(
            (at(start) - half, middle - half), (at(end) + half, middle + half), colour, half
        )
    layer.add_circle_filled((at(workspace.published.frame_views[0].frame), middle), px(6), packed(theme.TEXT))


def draw_timeline(widgets: Widgets, workspace: Workspace, width: float) -> None:
    side, gap = px(32), imgui.get_style().item_spacing.x
    help = "Back to the first frame, keeping your gestures to play again (Home)."
    if widgets.button("rewind", icons.ICON_FA_BACKWARD_FAST, help, side):
        workspace.rewind()
    imgui.same_line()
    _track(widgets, workspace, max(width - 2 * (side + gap), side))
    imgui.same_line()
    if widgets.button("record", icons.ICON_FA_FLOPPY_DISK, "Save this run as a recording.", side):
        workspace.ask("recording")
