// VBD's initial guess, and after the sweeps what the next guess needs, as in solver/methods/vbd/guess.py.
#include "threads.glsl"
#include "algebra.glsl"

INPUT(vec4, anchors)
STORE(vec4, offsets)
INPUT(vec4, befores)
INPUT(vec4, displacements)
STORE(vec4, targets)  // the offset of y, and tr K
STORE(vec4, guesses)  // the share of gravity, and the distance to take off the travel

#include "bodies.glsl"

uniform bool is_end;
uniform bool is_adaptive;
uniform float iterations;

void main() {
    uint row = ITEM;
    if (row >= count || anchors[row].w == 0.0) return;
    vec3 fall = body_of(row).gravity * h * h + displacements[row].xyz, offset = offsets[row].xyz;
    vec3 travel = offset - befores[row].xyz;
    if (!is_end) {
        targets[row].xyz = offset;
        offsets[row].xyz = offset + (fall * (guesses[row].x - 1.0) - limited(travel, guesses[row].y));
        return;
    }
    vec3 downward = fall / (dot(fall, fall) + TINY), correction = offset - targets[row].xyz;
    float unsolved = clamp(targets[row].w * anchors[row].w * h * h / (DAMPING_ONSET * iterations) - 1.0, 0.0, 1.0);
    float least_share = unsolved * clamp(-RISE_DAMPING * dot(travel, downward), 0.0, 1.0);
    float share = clamp(max(1.0 + dot(correction, downward), least_share), 0.0, 1.0);
    float shortening = unsolved * CORRECTION_DAMPING * max(norm(correction) - SMALL_CORRECTION * norm(fall), 0.0);
    guesses[row].xy = vec2(is_adaptive ? share : 1.0, offsets[row].w > 0.0 ? 0.0 : shortening);
}
