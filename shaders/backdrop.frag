#version 330 core
// A calm gradient, and a ruled ground that fades into it. Colours are sRGB.
uniform mat3 to_ray;          // (uv, 1) to a direction in the world
uniform vec3 eye;
uniform vec3 ground_centre;
uniform float ground_radius;  // m; zero when there is no ground to see
uniform float rule_spacing;   // m
uniform vec3 light_map_place; // the x and z of its corner, and its width
uniform sampler2D light_map;

in vec2 uv;
out vec4 colour;

const vec3 HIGH = vec3(0.105, 0.120, 0.155), LOW = vec3(0.180, 0.200, 0.245), GROUND = vec3(0.345, 0.370, 0.420);

void main() {
    vec3 ray = to_ray * vec3(uv, 1.0);
    vec3 tone = mix(LOW, HIGH, uv.y * uv.y);

    vec2 point = eye.xz + ray.xz * ((ground_centre.y - eye.y) / min(ray.y, -1e-4));
    vec2 offset = point - ground_centre.xz;
    float pool = max(1.0 - dot(offset, offset) / (ground_radius * ground_radius + 1e-20), 0.0);
    pool *= pool * pool * float(ray.y < 0.0);

    vec2 cell = point / rule_spacing, pixel = fwidth(cell) + 1e-6;
    vec2 rules = max(1.0 - abs(fract(cell + 0.5) - 0.5) / pixel, 0.0) * max(1.0 - 6.0 * pixel, 0.0);
    float light = textureLod(light_map, (point - light_map_place.xy) / light_map_place.z, 0.0).r;
    tone = mix(tone, GROUND + 0.04 * max(rules.x, rules.y), pool) * mix(1.0, light, min(3.0 * pool, 1.0));

    float dither = fract(dot(gl_FragCoord.xy, vec2(0.7548777, 0.5698403))) - 0.5;  // hides 8-bit bands
    colour = vec4(tone + dither / 255.0, 1.0);
}
