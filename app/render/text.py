"""Draws text with Dear ImGui. A string is never used as a format or a label, so any text is safe."""

from collections.abc import Iterator
from contextlib import contextmanager

from imgui_bundle import imgui

from drapelab.app.render import theme
from drapelab.app.render.theme import rgba


def drawable(words: str) -> str:
    """A file's name may have bytes that are no characters."""
    return words.encode(errors="replace").decode()


def text(words: str, colour: str = theme.TEXT, wrap: float | None = None) -> None:
    """`wrap` is a width in pixels, or 0 for the window's."""
    imgui.push_style_color(imgui.Col_.text, rgba(colour))
    imgui.push_text_wrap_pos(-1 if wrap is None else wrap and imgui.get_cursor_pos_x() + wrap)
    imgui.text_unformatted(drawable(words))
    imgui.pop_text_wrap_pos()
    imgui.pop_style_color()


def strong(words: str, colour: str = theme.TEXT, size: float = theme.FONT_SIZE) -> None:
    imgui.push_font(theme.bold(), size)
    text(words, colour)
    imgui.pop_font()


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
