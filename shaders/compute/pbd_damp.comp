// Moves each velocity towards the body's rigid motion (Müller et al. 2006, Section 3.5).
#include "reduce.glsl"
#include "algebra.glsl"

INPUT(vec4, anchors)
INPUT(vec4, offsets)
STORE(vec4, velocities)
INPUT(vec4, displacements)
INPUT(mat4, moments)  // one for each thread of a work group

uniform uint first;
uniform float fraction;
uniform float h;

void main() {
    mat4 sums = moments[gl_LocalInvocationID.x];
    for (int i = 0; i < 4; i++) sums[i] = group_sum(sums[i]);
    float per_mass = 1.0 / (sums[0].w + TINY);
    sums *= per_mass;
    vec3 centre = sums[0].xyz, drift = sums[1].xyz, squares = sums[3].xyz;
    float yz = sums[1].w, xz = sums[2].w, xy = sums[3].w;
    mat3 spread = mat3(squares.x, xy, xz, xy, squares.y, yz, xz, yz, squares.z) - outer(centre, 1.0);
    // The small excess keeps the inertia of a straight rope invertible.
    vec3 spin = solve(mat3(trace(spread) * (1.0 + 1e-5)) - spread, sums[2].xyz - cross(centre, drift), 0.0);

    for (uint row = first + ITEM; row < first + count; row += STRIDE) {
        vec3 rigid = drift + cross(spin, SPAN(offsets, first, row) - centre);
        vec3 with_air = velocities[row].xyz + displacements[row].xyz / h;
        if (anchors[row].w > 0.0) velocities[row].xyz += (rigid - with_air) * fraction;
    }
}
