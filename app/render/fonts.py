"""Takes the glyphs that the bundled font lacks, such as Chinese ones, from the system's fonts."""

from functools import cache

from imgui_bundle import imgui

from drapelab.app.render.theme import FONT_SIZE

merged: set[str] = set()  # the paths of the fonts in the current ImGui context; a new context clears it


@cache
def _installed() -> list[str]:
    """Returns the paths of the system's fonts. Short names come first, so regular faces precede bold ones."""
    from matplotlib.font_manager import findSystemFonts  # slow to import, and few scenes need it

    return sorted(findSystemFonts(), key=lambda path: ("Regular" not in path, len(path), path))


@cache
def _code_points(path: str) -> frozenset[int]:
    """Returns the characters for which a font has outlines. A damaged font or one of bitmaps has none."""
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())


@cache
def _font_with(character: str) -> str | None:
    if not character.isprintable():
        return None
    return next((path for path in _installed() if ord(character) in _code_points(path)), None)


def load_glyphs(words: str) -> None:
    """Merges a system font into the current ImGui context's fonts, for each character that they lack."""
    atlas = imgui.get_io().fonts
    for character in words:
        path = None if atlas.fonts[0].is_glyph_in_font(ord(character)) else _font_with(character)
        if path and path not in merged:
            merged.add(path)
            for font in atlas.fonts:
                config = imgui.ImFontConfig()
                config.merge_mode, config.dst_font = True, font
                atlas.add_font_from_file_ttf(path, FONT_SIZE, config)
