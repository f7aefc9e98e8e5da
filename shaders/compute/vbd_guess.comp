// The initial guess, and after the sweeps what the next one needs: `start` and `look_back` of
// solver/methods/vbd_kernels.py.
#include "threads.glsl"
#include "algebra.glsl"

INPUT(vec4, anchors)
STORE(vec4, offsets)
INPUT(vec4, befores)
INPUT(vec4, kicks)
STORE(vec4, targets)  // the offset of y, and tr K
STORE(vec4, guesses)  // the share of gravity, and the rein

#include "bodies.glsl"

uniform bool looks_back;
uniform bool is_adaptive;
uniform float iterations;

void main() {
    uint row = ITEM;
    if (row >= count || anchors[row].w == 0.0) return;
    vec3 fall = body_of(row).gravity * h * h + kicks[row].xyz, offset = offsets[row].xyz;
    vec3 travel = offset - befores[row].xyz;
    if (!looks_back) {
        targets[row].xyz = offset;
        offsets[row].xyz = offset + (fall * (guesses[row].x - 1.0) - limited(travel, guesses[row].y));
        return;
    }
    vec3 downward = fall / (dot(fall, fall) + TINY), correction = offset - targets[row].xyz;
    float unsolved = clamp(targets[row].w * anchors[row].w * h * h / (UNSOLVED * iterations) - 1.0, 0.0, 1.0);
    float brake = unsolved * clamp(-BRAKE * dot(travel, downward), 0.0, 1.0);
    float share = clamp(max(1.0 + dot(correction, downward), brake), 0.0, 1.0);
    float rein = unsolved * REIN * max(norm(correction) - GENTLE * norm(fall), 0.0);
    guesses[row].xy = vec2(is_adaptive ? share : 1.0, offsets[row].w > 0.0 ? 0.0 : rein);
}
