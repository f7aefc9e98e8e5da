// x(j) = ω (x̄ − x(j−2)) + x(j−2) (Chen et al. 2024, Eq. 18), for vertices that have not collided.
#include "threads.glsl"

INPUT(vec4, anchors)
STORE(vec4, offsets)
STORE(vec4, latest)
STORE(vec4, earlier)

uniform float omega;

void main() {
    uint row = ITEM;
    if (row >= count || anchors[row].w == 0.0) return;
    vec4 offset = offsets[row];
    if (omega > 1.0 && offset.w == 0.0) offset.xyz += (offset.xyz - earlier[row].xyz) * (omega - 1.0);
    earlier[row] = latest[row];
    latest[row] = offsets[row] = offset;
}
