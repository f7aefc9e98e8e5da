#version 330 core
// Dear ImGui's triangles, in pixels from the top left.
uniform vec2 screen_size;

in vec2 in_position;
in vec2 in_uv;
in vec4 in_colour;

out vec2 uv;
out vec4 tint;

void main() {
    uv = in_uv;
    tint = in_colour;
    gl_Position = vec4((2.0 * in_position / screen_size - 1.0) * vec2(1.0, -1.0), 0.0, 1.0);
}
