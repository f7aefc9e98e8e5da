// Drag and lift on the triangles or links around each vertex, as in solver/terms/air.py.
#include "fans.glsl"
#include "algebra.glsl"

INPUT(vec4, anchors)
INPUT(vec4, offsets)
INPUT(vec4, velocities)
INPUT(vec4, winds)
STORE(vec4, displacements)

uniform bool has_plates;
uniform float density;  // of the air; for links, times their width
uniform float h;

vec3 relative_wind(uint row) { return winds[row].xyz - velocities[row].xyz; }

// A load is a force, and how that grows with the relative wind, kg/s.
vec4 plate_load(vec3 normal, vec3 wind) {
    float twice_area = norm(normal), speed = norm(wind), flux = dot(normal, wind) / twice_area;
    float facing = abs(flux) / speed;
    float downwind = twice_area * (facing * (PLATE_DRAG - PLATE_LIFT * facing) + SKIN_DRAG);
    return density * speed * vec4((wind * downwind + normal * PLATE_LIFT * flux) / 4.0, twice_area * PLATE_DRAG / 2.0);
}

vec4 link_load(vec3 span, vec3 wind) {
    vec3 across = wind - unit(span) * dot(wind, unit(span));
    return density * ROPE_DRAG * length(span) * length(across) * vec4(across / 2.0, 1.0);
}

void main() {
    if (ITEM >= count) return;
    uint row = first + ITEM;
    vec4 load = vec4(0.0);
    for (uint at = fans[ITEM]; at < fans[ITEM + 1u]; at += has_plates ? 2u : 1u) {
        vec3 edge = SPAN(offsets, row, fans[at]), wind = relative_wind(row) + relative_wind(fans[at]);
        if (has_plates) {
            uint third = fans[at + 1u];
            load += plate_load(cross(edge, SPAN(offsets, row, third)), (wind + relative_wind(third)) / 3.0) / 3.0;
        } else {
            load += link_load(edge, wind / 2.0) / 2.0;
        }
    }
    float ease = h * anchors[row].w;
    displacements[row].xyz = load.xyz * (ease * h / max(1.0, ease * load.w));
}
