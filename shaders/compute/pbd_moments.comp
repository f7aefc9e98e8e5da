// Sums a body's mass, momentum and inertia about its first vertex, a share for each work group.
#include "reduce.glsl"

INPUT(vec4, anchors)
INPUT(vec4, offsets)
INPUT(vec4, velocities)
INPUT(vec4, displacements)
STORE(mat4, moments)

uniform uint first;
uniform float h;

void main() {
    mat4 sums = mat4(0.0);
    for (uint row = first + ITEM; row < first + count; row += STRIDE) {
        float mass = anchors[row].w > 0.0 ? 1.0 / anchors[row].w : 0.0;
        vec3 p = SPAN(offsets, first, row), v = velocities[row].xyz + displacements[row].xyz / h;
        sums += mass * mat4(p, 1.0, v, p.y * p.z, cross(p, v), p.x * p.z, p * p, p.x * p.y);
    }
    for (int i = 0; i < 4; i++) sums[i] = group_sum(sums[i]);
    if (gl_LocalInvocationID.x == 0u) moments[gl_WorkGroupID.x] = sums;
}
