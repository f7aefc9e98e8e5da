// An element of one kind, and its corners from the state. `anchors` must be declared first.
#include "base.glsl"
#include KIND
#if DAMPED
#include "damping.glsl"
#endif

uniform vec4 moduli;
uniform float rate;  // τ/h

Corners corners_now(uint[CORNERS] rows) {
    Corners x;
    for (int i = 0; i < CORNERS; i++) x[i] = i == 0 ? vec3(0.0) : SPAN(offsets, rows[0], rows[i]);
    return x;
}

Corners corners_before(uint[CORNERS] rows) {
    Corners x;
    for (int i = 0; i < CORNERS; i++) x[i] = i == 0 ? vec3(0.0) : SPAN(befores, rows[0], rows[i]);
    return x;
}
