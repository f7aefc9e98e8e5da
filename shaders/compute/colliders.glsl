// The colliders over one substep, and their distance fields, as in solver/model/colliders.py.
#include "algebra.glsl"

struct Collider {
    vec3 origin;  // at the end of the substep
    float convex_radius;
    vec3 remainder;  // of the origin, past float32
    float sqrt_friction;
    vec3 core;
    float restitution;
    vec3 shift;   // of the origin, over the substep
    float depth;  // how far inside a vertex may get and still be pushed out on its own side
    mat3 axes;
    mat3 turns;  // of the axes
    uint shape;
    uint layers;
    uint mask;
};

INPUT(Collider, colliders)

uniform uint collider_count;

const vec3 UP = vec3(0.0, 1.0, 0.0), SIDE = vec3(1.0, 0.0, 0.0);

// A field is its gradient, and the signed distance.
vec4 point_field(vec3 p, vec3 fallback) { return vec4(dot(p, p) > 0.0 ? unit(p) : fallback, length(p)); }

vec4 box_field(vec3 p, vec3 core) {
    vec3 past = abs(p) - core, outside = max(past, 0.0);
    float nearest = max(past.x, max(past.y, past.z));
    vec3 face = past.y >= nearest ? UP : past.x >= nearest ? SIDE : cross(SIDE, UP);
    vec3 normal = nearest > 0.0 ? unit(outside) : face;
    return vec4(mix(normal, -normal, lessThan(p, vec3(0.0))), length(outside) + min(nearest, 0.0));
}

vec4 field_of(uint shape, vec3 p, vec3 core) {
    if (shape == PLANE) return vec4(UP, p.y);
    if (shape == SPHERE) return point_field(p, UP);
    if (shape == BOX) return box_field(p, core);
    if (shape == CAPSULE) return point_field(p - UP * clamp(p.y, -core.y, core.y), SIDE);
    vec4 outward = point_field(vec3(p.x, 0.0, p.z), SIDE);
    if (shape == TORUS) return point_field(p - outward.xyz * core.x, UP);
    vec4 section = box_field(vec3(outward.w, p.y, 0.0), vec3(core.xy, 1.0 / TINY));  // of a cylinder
    return vec4(outward.xyz * section.x + UP * section.y, section.w);
}

vec3 arm_of(Collider c, vec3 anchor, vec3 offset) { return between(c.origin, c.remainder, anchor, offset); }

// The normal, and the gap in m. What rounding takes from a small offset is given back along the normal.
vec4 gap_of(Collider c, vec3 anchor, vec3 offset, float half_thickness) {
    precise vec3 far = anchor - c.origin, near = offset - c.remainder, arm = far + near;
    precise vec3 lost = (far - arm) + near;
    vec4 field = field_of(c.shape, arm * c.axes, c.core);
    vec3 normal = c.axes * field.xyz;
    precise float gap = ((field.w - c.convex_radius) - half_thickness) + dot(normal, lost);
    return vec4(normal, gap);
}

// How far the collider's material that is now at a point has come.
vec3 travel_to(Collider c, vec3 arm) { return c.shift + c.turns * (arm * c.axes); }

// How far its material goes from a point.
vec3 travel_from(Collider c, vec3 arm) { return c.shift + c.turns * ((arm + c.shift) * (c.axes - c.turns)); }
