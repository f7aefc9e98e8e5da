"""Draws Dear ImGui's output with moderngl."""

import ctypes

import moderngl
from imgui_bundle import imgui

from drapelab.app.render.context import load_program


def _upload(buffer: moderngl.Buffer, address: int, size: int) -> None:
    buffer.orphan(max(size, buffer.size))
    buffer.write(ctypes.string_at(address, size))


class Painter:
    def __init__(self, gl: moderngl.Context) -> None:
        self._gl = gl
        self._vertices, self._indices = gl.buffer(reserve=4, dynamic=True), gl.buffer(reserve=4, dynamic=True)
        self._array = gl.vertex_array(
            load_program(gl, "gui.vert", "gui.frag"),
            [(self._vertices, "2f 2f 4f1", "in_position", "in_uv", "in_colour")],
            self._indices,
            index_element_size=imgui.INDEX_SIZE,
        )
        self._textures: dict[int, moderngl.Texture] = {}
        imgui.get_io().backend_flags |= imgui.BackendFlags_.renderer_has_textures

    def _update(self, atlas: imgui.ImTextureData) -> None:
        """Fonts are rasterised as glyphs are first used."""
        status = imgui.ImTextureStatus
        if atlas.status in (status.want_create, status.want_updates):
            if atlas.status == status.want_create:
                texture = self._gl.texture((atlas.width, atlas.height), 4)
                self._textures[texture.glo] = texture
                atlas.set_tex_id(texture.glo)
            self._textures[atlas.tex_id].write(atlas.get_pixels_array())
            atlas.set_status(status.ok)
        elif atlas.status == status.want_destroy:
            del self._textures[atlas.tex_id]
            atlas.set_tex_id(0)
            atlas.set_status(status.destroyed)

    def paint(self, target: moderngl.Framebuffer, size: tuple[int, int]) -> None:
        imgui.render()
        for atlas in imgui.get_platform_io().textures:
            self._update(atlas)
        gl = self._gl
        target.use()
        target.viewport = (0, 0, *size)
        gl.enable_only(moderngl.BLEND)
        gl.blend_func = moderngl.SRC_ALPHA, moderngl.ONE_MINUS_SRC_ALPHA, moderngl.ZERO, moderngl.ONE
        self._array.program["screen_size"] = size
        for layer in imgui.get_draw_data().cmd_lists:
            _upload(
                self._vertices, layer.vtx_buffer.data_address(), len(layer.vtx_buffer) * imgui.VERTEX_SIZE
            )
            _upload(self._indices, layer.idx_buffer.data_address(), len(layer.idx_buffer) * imgui.INDEX_SIZE)
            for call in layer.cmd_buffer:
                left, top, right, bottom = (int(edge) for edge in call.clip_rect)
                if right > left and bottom > top and call.elem_count:
                    target.scissor = left, size[1] - bottom, right - left, bottom - top
                    self._textures[call.get_tex_id()].use(0)
                    self._array.render(vertices=call.elem_count, first=call.idx_offset)
        target.scissor = (0, 0, *size)
