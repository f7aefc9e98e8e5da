#version 330 core
// Instanced capsules: edges and rope segments, or spheres when both ends coincide.
#include "varyings.glsl"

uniform mat4 view_projection;
uniform float pixel_size;  // m at a distance of 1 m

in vec3 in_corner;  // y is -1 at the start and 1 at the end
in vec3 in_normal;
in vec3 in_start;
in vec3 in_end;
in float in_radius;
in vec3 in_colour;

out Fragment fragment;

void main() {
    vec3 along = normalize(in_end - in_start + vec3(0.0, 1e-9, 0.0));
    vec3 side = normalize(cross(along, abs(along.z) < 0.9 ? vec3(0.0, 0.0, 1.0) : vec3(1.0, 0.0, 0.0)));
    vec3 normal = mat3(side, along, cross(side, along)) * in_normal;
    vec3 centre = in_corner.y < 0.0 ? in_start : in_end;
    float distance = (view_projection * vec4(centre, 1.0)).w;
    vec3 position = centre + normal * max(in_radius, 0.6 * pixel_size * distance);  // thinner would flicker
    fragment = Fragment(position, normal, in_colour, vec3(0.0));
    gl_Position = view_projection * vec4(position, 1.0);
}
