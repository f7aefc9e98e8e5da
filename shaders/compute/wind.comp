// The wind at each vertex, once a frame: `wind_at` of solver/terms/air.py.
#include "threads.glsl"
#include "algebra.glsl"

INPUT(vec4, anchors)
INPUT(vec4, offsets)
STORE(vec4, winds)
INPUT(vec4, eddies)  // of each, its wave vector and phase, and then its amplitude in m/s

uniform vec3 mean;

void main() {
    if (ITEM >= count) return;
    vec3 wind = mean;
    for (int i = 0; i < eddies.length(); i += 2) {
        float phase = dot(vec4(anchors[ITEM].xyz + offsets[ITEM].xyz, 1.0), eddies[i]);
        wind += eddies[i + 1].xyz * sin(mod(phase + PI, 2.0 * PI) - PI);
    }
    winds[ITEM].xyz = wind;
}
