// A thread for each of `count` items. The last work group has spare ones.
#include "buffers.glsl"

layout(local_size_x = THREADS) in;

uniform uint count;

#define ITEM gl_GlobalInvocationID.x
