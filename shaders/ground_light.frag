#version 330 core
// The light that reaches the ground. It is soft, so a small map of it serves the whole screen.
#include "disc.glsl"
#include "constants"

uniform mat4 map_to_shadow;    // this map to the key light's, both 0..1
uniform sampler2D shadow_map;
uniform sampler2D height_map;  // height of the lowest surface above the ground, over the map's width

in vec2 uv;
out float light;

const float LIGHT_SIZE = 0.16;  // penumbra per unit of distance to the blocker
const float WIDEST = 0.04;

float key_light() {
    vec3 point = (map_to_shadow * vec4(uv, 0.0, 1.0)).xyz;
    float gaps = 0.0, blockers = 1e-4;
    for (int tap = 0; tap < GROUND_TAPS / 2; ++tap) {
        float depth = texture(shadow_map, point.xy + WIDEST * disc_point(tap, GROUND_TAPS / 2)).r;
        float blocks = float(depth < 1.0);
        gaps += blocks * max(point.z - depth, 0.0);
        blockers += blocks;
    }
    float radius = clamp(LIGHT_SIZE * gaps / blockers, 0.008, WIDEST), open = 0.0;
    for (int tap = 0; tap < GROUND_TAPS; ++tap) {
        open += float(texture(shadow_map, point.xy + radius * disc_point(tap, GROUND_TAPS)).r >= 1.0);
    }
    return open / float(GROUND_TAPS);
}

float sky_light() {
    float covered = 0.0;
    for (int tap = 0; tap < GROUND_TAPS; ++tap) {
        vec2 offset = disc_point(tap, GROUND_TAPS);
        float height = texture(height_map, uv + 0.045 * offset * length(offset)).r;
        float nearness = max(1.0 - 4.0 * height, 0.0);
        covered += nearness * nearness;
    }
    return 1.0 - covered / float(GROUND_TAPS);
}

void main() {
    vec2 inside = smoothstep(0.0, 0.08, min(uv, 1.0 - uv));
    light = mix(1.0, (0.64 + 0.36 * key_light()) * (0.45 + 0.55 * sky_light()), inside.x * inside.y);
}
