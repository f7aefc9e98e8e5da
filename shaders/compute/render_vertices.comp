// The renderer's vertices of a surface: position, normal and paint.
#include "fans.glsl"
#include "algebra.glsl"

INPUT(vec4, points)
INPUT(uint, copies)  // each vertex's point; they repeat along a texture's seams
STORE(float, vertices)

uniform vec3 paint;

void main() {
    if (ITEM >= count) return;
    vec3 point = points[copies[first + ITEM]].xyz, normal = vec3(0.0);
    for (uint at = fans[ITEM]; at < fans[ITEM + 1u]; at += 2u) {
        normal += cross(points[fans[at]].xyz - point, points[fans[at + 1u]].xyz - point);
    }
    mat3 vertex = mat3(point, unit(normal), paint);
    for (uint field = 0u; field < 9u; field++) vertices[9u * ITEM + field] = vertex[field / 3u][field % 3u];
}
