// The triangles or links around each of `count` vertices from `first` on.
#include "threads.glsl"

INPUT(uint, fans)  // where each vertex's list starts, and the last ends; then each cell's other corners

uniform uint first;
