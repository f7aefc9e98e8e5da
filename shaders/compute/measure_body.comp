// Each work group's bounding box of a body, and its count of vertices that touch a collider.
#include "reduce.glsl"

INPUT(vec4, anchors)
INPUT(vec4, offsets)
INPUT(vec4, befores)
STORE(mat2x4, found)

#include "contact.glsl"

uniform uint first;
uniform uint slot;

void main() {
    vec3 low = anchors[first].xyz + offsets[first].xyz, high = low;
    float contacts = 0.0;
    Body body = body_of(first);
    for (uint row = first + ITEM; row < first + count; row += STRIDE) {
        vec3 anchor = anchors[row].xyz, offset = offsets[row].xyz;
        low = min(low, anchor + offset);
        high = max(high, anchor + offset);
        bool touches = false;
        for (uint i = 0u; i < collider_count; i++) {
            float gap = gap_of(colliders[i], anchor, offset, body.half_thickness).w;
            touches = touches || (meets(body, colliders[i]) && gap < IN_CONTACT);
        }
        contacts += float(touches);
    }
    low = -group_max(vec4(-low, 0.0)).xyz;
    high = group_max(vec4(high, 0.0)).xyz;
    contacts = group_sum(vec4(contacts)).x;
    if (gl_LocalInvocationID.x == 0u) found[slot + gl_WorkGroupID.x] = mat2x4(low, contacts, high, 0.0);
}
