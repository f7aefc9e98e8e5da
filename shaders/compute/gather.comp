// Picks some rows of a buffer, for the host to read.
#include "threads.glsl"

INPUT(uint, rows)
INPUT(vec4, source)
STORE(vec4, picked)

void main() {
    if (ITEM < count) picked[ITEM] = source[rows[ITEM]];
}
