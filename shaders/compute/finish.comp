// Stops fast vertices at the colliders, takes the velocities from the distance moved, and bounces them.
// These mirror solver/terms/contact/fields.py.
#include "threads.glsl"

INPUT(vec4, anchors)
STORE(vec4, offsets)
INPUT(vec4, befores)
STORE(vec4, velocities)

#include "contact.glsl"

uniform float restitution_threshold;  // m/s

// m. float32 cannot tell a smaller gap from none.
float touching(vec3 arm) { return 1e-7 + 3e-7 * length(arm); }

vec3 swept(Collider c, Body body, vec3 anchor, vec3 end, vec3 before) {
    vec3 arm = arm_of(c, anchor, before), start = before + travel_from(c, arm), way = unit(end - start);
    float whole = norm(end - start), stride = SWEEP_STRIDE * (c.depth + body.half_thickness), gone = 0.0;
    if (whole <= stride) return end;
    for (int march = 0; march < SWEEP_MARCH && gone < whole; march++) {
        vec4 gap = gap_of(c, anchor, start + way * gone, body.half_thickness);
        if (gap.w < touching(arm) && dot(gap.xyz, way) < 0.0) break;
        gone += max(gap.w, 0.5 * stride);
    }
    if (gone >= whole) return end;
    vec3 entry = start + way * gone;
    vec4 gap = gap_of(c, anchor, entry, body.half_thickness), totals = vec4(0.0);
    float rise = dot(gap.xyz, end - entry), overlap = min(gap_of(c, anchor, start, body.half_thickness).w, 0.0);
    float friction = c.sqrt_friction * body.sqrt_friction;
    return end + project(ContactPoint(gap.w + rise - overlap, gap.xyz, end - entry - gap.xyz * rise, friction), totals);
}

vec3 bounced(Collider c, Body body, vec3 anchor, vec3 offset, vec3 approach, vec3 velocity) {
    float restitution = max(c.restitution, body.restitution);
    if (restitution == 0.0) return velocity;
    vec4 gap = gap_of(c, anchor, offset, body.half_thickness);
    vec3 arm = arm_of(c, anchor, offset), carried = travel_to(c, arm) / h;
    float speed = dot(gap.xyz, carried - approach);
    if (gap.w >= touching(arm) + GRAZING * speed * h || speed <= restitution_threshold) return velocity;
    return velocity + gap.xyz * (restitution * speed - dot(gap.xyz, velocity - carried));
}

void main() {
    uint row = ITEM;
    if (row >= count) return;
    vec3 anchor = anchors[row].xyz, offset = offsets[row].xyz, before = befores[row].xyz;
    Body body = body_of(row);
    uint met = anchors[row].w > 0.0 ? collider_count : 0u;
    for (uint i = 0u; i < met; i++) {
        if (meets(body, colliders[i])) offset = swept(colliders[i], body, anchor, offset, before);
    }
    vec3 approach = velocities[row].xyz, velocity = (offset - before) / h;
    for (uint i = 0u; i < met; i++) {
        if (meets(body, colliders[i])) velocity = bounced(colliders[i], body, anchor, offset, approach, velocity);
    }
    offsets[row].xyz = offset;
    velocities[row].xyz = velocity;
}
