// Adds one kind's elements to their vertices' blocks (Chen et al. 2024, Eq. 8 and 9).
// A work group has LANES vertices, and HELPERS threads that share the elements of each.
#include "buffers.glsl"

layout(local_size_x = LANES, local_size_y = HELPERS) in;

INPUT(vec4, anchors)
INPUT(vec4, offsets)
INPUT(vec4, befores)
INPUT(uint, adjacency)  // each work group's vertices and its span of slots; then each slot's entry of `data`
INPUT(uint, others)  // a slot's other corners, lane by lane
INPUT(float, data)   // an entry's size, which is zero in spare lanes, and its rest data

#include "vbd_blocks.glsl"
#include "corners.glsl"

shared mat3 partials[HELPERS * LANES];

void main() {
    uint lane = gl_LocalInvocationID.x, helper = gl_LocalInvocationID.y, span = 3u * gl_WorkGroupID.x;
    uint place = adjacency[span] * LANES + lane;
    Block sum = Block(vec3(0.0), mat3(0.0));
    for (uint slot = adjacency[span + 1u] + helper; slot < adjacency[span + 2u]; slot += HELPERS) {
        uint entry = adjacency[3u * gl_NumWorkGroups.x + slot] * uint(1 + RESTS) * LANES + lane;
        if (data[entry] == 0.0) continue;
        Rest rest;
        for (int i = 0; i < RESTS; i++) rest[i] = data[entry + uint(1 + i) * LANES];
        uint[CORNERS] around;
        around[CORNER] = rows[place];
        for (int i = 0; i < CORNERS - 1; i++) {
            around[i < CORNER ? i : i + 1] = others[(slot * uint(CORNERS - 1) + uint(i)) * LANES + lane];
        }
        Corners x = corners_now(around);
        Block own = block(x, rest, moduli * data[entry]);
#if DAMPED
        Term[STRAINS] terms = viscous_terms(x, corners_before(around), rest, moduli * data[entry], rate);
        for (int i = 0; i < STRAINS; i++) add_term(own, terms[i]);
#endif
        sum = Block(sum.gradient + own.gradient, sum.hessian + own.hessian);
    }

    mat3 total = packed_block(-sum.gradient, sum.hessian);
    for (uint reach = HELPERS / 2u; reach > 0u; reach /= 2u) {
        if (helper >= reach && helper < 2u * reach) partials[helper * LANES + lane] = total;
        memoryBarrierShared();
        barrier();
        if (helper < reach) total += partials[(helper + reach) * LANES + lane];
    }
    if (helper == 0u) store_block(place, load_block(place) + total);
}
