// A vertex against a collider, with Coulomb friction, as in solver/contact/fields.py.
#include "bodies.glsl"
#include "colliders.glsl"

struct Touch {
    float gap;  // m; negative when overlapping
    vec3 normal;
    vec3 slip;  // m, along the surface since the start of the substep
    float friction;
};

bool meets(Body body, Collider c) { return (body.layers & c.mask) != 0u && (c.layers & body.mask) != 0u; }

Touch touch_of(Collider c, Body body, vec3 anchor, vec3 offset, vec3 before) {
    vec4 gap = gap_of(c, anchor, offset, body.half_thickness);
    vec3 moved = offset - before - travel_to(c, arm_of(c, anchor, offset));
    float rise = dot(gap.xyz, moved), forgiven = max(rise - gap.w - ESCAPE_SPEED * h, 0.0);
    return Touch(gap.w + forgiven, gap.xyz, moved - gap.xyz * rise, c.root_friction * body.root_friction);
}

// The correction. `totals` has this substep's tangential corrections so far, and its normal one.
vec3 project(Touch touch, inout vec4 totals) {
    float push = max(totals.w - touch.gap, 0.0);
    vec4 earlier = totals;
    totals = vec4(limited(earlier.xyz - touch.slip, touch.friction * push), push);
    return touch.normal * (push - earlier.w) + (totals.xyz - earlier.xyz);
}
