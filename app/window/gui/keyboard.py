"""The keys that ImGui's text boxes need, from pyglet's symbols."""

from imgui_bundle import imgui
from pyglet.window import key

_KEYS = {
    key.LEFT: imgui.Key.left_arrow,
    key.RIGHT: imgui.Key.right_arrow,
    key.HOME: imgui.Key.home,
    key.END: imgui.Key.end,
    key.DELETE: imgui.Key.delete,
    key.BACKSPACE: imgui.Key.backspace,
    key.ENTER: imgui.Key.enter,
    key.NUM_ENTER: imgui.Key.keypad_enter,
    key.ESCAPE: imgui.Key.escape,
    **{getattr(key, letter.upper()): imgui.Key[letter] for letter in "acvxz"},
    **dict.fromkeys((key.LCTRL, key.RCTRL), imgui.Key.mod_ctrl),
    **dict.fromkeys((key.LSHIFT, key.RSHIFT), imgui.Key.mod_shift),
    **dict.fromkeys((key.LCOMMAND, key.RCOMMAND), imgui.Key.mod_super),
}


def forward_key(symbol: int, down: bool) -> None:
    if symbol in _KEYS:
        imgui.get_io().add_key_event(_KEYS[symbol], down)
