// A vertex against a collider, with Coulomb friction, as in solver/terms/contact_law.py.
#include "bodies.glsl"
#include "colliders.glsl"

struct ContactPoint {
    float gap;  // m; negative when overlapping
    vec3 normal;
    vec3 slip;  // m, along the surface since the start of the substep
    float friction;
};

bool meets(Body body, Collider c) { return (body.layers & c.mask) != 0u && (c.layers & body.mask) != 0u; }

ContactPoint contact_point(Collider c, Body body, vec3 anchor, vec3 offset, vec3 before) {
    vec4 gap = gap_of(c, anchor, offset, body.half_thickness);
    vec3 moved = offset - before - travel_to(c, arm_of(c, anchor, offset));
    float rise = dot(gap.xyz, moved), bias = max(rise - gap.w - DEPENETRATION_SPEED * h, 0.0);
    return ContactPoint(gap.w + bias, gap.xyz, moved - gap.xyz * rise, c.sqrt_friction * body.sqrt_friction);
}

// The correction. `totals` has this substep's tangential corrections so far, and its normal one.
vec3 project(ContactPoint at, inout vec4 totals) {
    float pressing = max(totals.w - at.gap, 0.0);
    vec4 earlier = totals;
    totals = vec4(limited(earlier.xyz - at.slip, at.friction * pressing), pressing);
    return at.normal * (pressing - earlier.w) + (totals.xyz - earlier.xyz);
}
