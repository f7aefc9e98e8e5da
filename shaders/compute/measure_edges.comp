// Each work group's largest strain and its sum of strains.
#include "reduce.glsl"

INPUT(vec4, anchors)
INPUT(vec4, offsets)
INPUT(uvec2, edges)
INPUT(float, per_length)
STORE(vec4, found)

uniform uint slot;

void main() {
    float largest = 0.0, sum = 0.0;
    for (uint i = ITEM; i < count; i += STRIDE) {
        float strain = abs(length(SPAN(offsets, edges[i].x, edges[i].y)) * per_length[i] - 1.0);
        // By its bits, since a driver need not compare NaN as IEEE 754 does.
        strain = uintBitsToFloat(min(floatBitsToUint(strain), floatBitsToUint(1e30)));
        largest = max(largest, strain);
        sum += strain;
    }
    largest = group_max(vec4(largest)).x;
    sum = group_sum(vec4(sum)).x;
    if (gl_LocalInvocationID.x == 0u) found[slot + gl_WorkGroupID.x] = vec4(largest, sum, 0.0, 0.0);
}
