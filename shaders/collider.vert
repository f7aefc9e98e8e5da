#version 330 core
// Instanced colliders: a core, given by its half extents, grown by a radius.
#include "varyings.glsl"

uniform mat4 view_projection;
uniform float ground_height;

in vec3 in_corner;
in vec3 in_normal;
in vec3 in_origin;
in mat3 in_axes;
in vec3 in_core;
in float in_radius;
in vec3 in_paint;

out Fragment fragment;

void main() {
    vec3 position = in_origin + in_axes * (in_corner * in_core + in_normal * in_radius);
    fragment = Fragment(position, in_axes * in_normal, in_paint, vec3(0.0));
    gl_Position = view_projection * vec4(position, 1.0);
    gl_ClipDistance[0] = position.y - ground_height;
}
