// PBD's and XPBD's projection out of one collider.
#include "threads.glsl"

INPUT(vec4, anchors)
STORE(vec4, offsets)
INPUT(vec4, befores)
STORE(vec4, totals)

#include "contact.glsl"

uniform uint collider;
uniform bool is_later;

void main() {
    uint row = ITEM;
    if (row >= count || anchors[row].w == 0.0) return;
    Body body = body_of(row);
    Collider c = colliders[collider];
    if (!meets(body, c)) return;
    vec4 so_far = is_later ? totals[row] : vec4(0.0);
    offsets[row].xyz += project(contact_point(c, body, anchors[row].xyz, offsets[row].xyz, befores[row].xyz), so_far);
    totals[row] = so_far;
}
