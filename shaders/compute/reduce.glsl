// Sums and maxima over a work group. All of its threads must call them together.
#include "threads.glsl"

#define STRIDE (gl_NumWorkGroups.x * gl_WorkGroupSize.x)

shared vec4 partials[THREADS];

vec4 reduced(vec4 own, bool is_sum) {
    uint thread = gl_LocalInvocationID.x;
    partials[thread] = own;
    for (uint reach = gl_WorkGroupSize.x / 2u; reach > 0u; reach /= 2u) {
        memoryBarrierShared();
        barrier();
        if (thread < reach) {
            vec4 a = partials[thread], b = partials[thread + reach];
            partials[thread] = is_sum ? a + b : max(a, b);
        }
    }
    memoryBarrierShared();
    barrier();
    vec4 result = partials[0];
    memoryBarrierShared();
    barrier();  // the next call overwrites it
    return result;
}

vec4 group_sum(vec4 own) { return reduced(own, true); }
vec4 group_max(vec4 own) { return reduced(own, false); }
