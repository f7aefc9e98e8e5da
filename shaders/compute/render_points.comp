// The points of a surface that is drawn, each a blend of four rows of the state.
#include "threads.glsl"

INPUT(vec4, anchors)
INPUT(vec4, offsets)
INPUT(uvec4, rows)
INPUT(vec4, weights)
STORE(vec4, points)

void main() {
    if (ITEM >= count) return;
    vec4 point = vec4(0.0);
    for (int i = 0; i < 4; i++) point += (anchors[rows[ITEM][i]] + offsets[rows[ITEM][i]]) * weights[ITEM][i];
    points[ITEM] = point;
}
