#version 330 core
// Two-sided shading under three lights: a key light with soft shadows, a fill light and the sky.
#include "varyings.glsl"
#include "disc.glsl"
#include "constants"

uniform vec3 eye;
uniform vec3 to_light;
uniform mat4 to_shadow;      // world to shadow map, 0..1
uniform float shadow_width;  // m
uniform sampler2DShadow shadow_map;
uniform float check;         // contrast of the pattern
uniform float sheen;
uniform float gloss;
uniform bool plain;          // the colour is data: keep it close to the legend
uniform bool ghost;          // clear where it faces the eye, like a soap film
uniform bool textured;       // the pattern is a place in the image
uniform sampler2D image;

in Fragment fragment;
out vec4 colour;

const float PENUMBRA = 0.0045;  // of the shadow map's width

// Stripes along each rest axis, averaged over the pixel so that they fade rather than alias.
vec3 stripes(vec3 p) {
    vec3 width = fwidth(p) + 1e-4;
    vec3 rise = abs(fract(p + 0.5 * width) - 0.5) - abs(fract(p - 0.5 * width) - 0.5);
    return 0.5 + 0.5 * rise / width;
}

float sunlit(vec3 normal) {
    // Lifting the point by the kernel's radius keeps a sloping surface from shadowing itself.
    vec3 lifted = fragment.position + (1.2 * normal + to_light) * (PENUMBRA * shadow_width);
    vec3 point = (to_shadow * vec4(lifted, 1.0)).xyz;
    float sum = 0.0;
    for (int tap = 0; tap < SHADOW_TAPS; ++tap) {
        sum += textureLod(shadow_map, point + vec3(PENUMBRA * disc_point(tap, SHADOW_TAPS), 0.0), 0.0);
    }
    return sum / float(SHADOW_TAPS);
}

void main() {
    vec3 to_eye = normalize(eye - fragment.position);
    vec3 normal = normalize(fragment.normal + vec3(0.0, 1e-20, 0.0)) * (gl_FrontFacing ? 1.0 : -1.0);
    float facing = clamp(dot(normal, to_eye), 0.0, 1.0);
    if (ghost) {
        colour = vec4(fragment.colour, 0.16 + 0.6 * pow(1.0 - facing, 3.0));
        return;
    }
    if (plain) {
        colour = vec4(fragment.colour * (0.62 + 0.26 * facing + 0.16 * max(dot(normal, to_light), 0.0)), 1.0);
        return;
    }

    // A gamma of 2 stands in for sRGB, here and in the last line.
    vec3 base_colour = fragment.colour * (gl_FrontFacing ? 1.0 : 0.86);
    float bands = 0.5 * dot(stripes(fragment.pattern), vec3(1.0)) - 0.25;
    vec3 albedo = mix(base_colour, vec3(0.95, 0.93, 0.88), check * float(fragment.pattern != vec3(0.0)) * bands * (0.55 + 0.45 * bands));
    if (textured) {
        albedo = texture(image, fragment.pattern.xy).rgb * (gl_FrontFacing ? 1.0 : 0.86);
    }
    albedo *= albedo;

    float key = max(dot(normal, to_light), 0.0) * sunlit(normal);
    float fill = max(dot(normal, normalize(vec3(-to_light.x, 0.25, -to_light.z) + to_eye)), 0.0);
    vec3 light = key * vec3(1.25, 1.17, 1.05) + fill * fill * vec3(0.20, 0.23, 0.29)
        + mix(vec3(0.07, 0.07, 0.08), vec3(0.27, 0.30, 0.36), 0.5 + 0.5 * normal.y);

    float grazing = (1.0 - facing) * (1.0 - facing) * (1.0 - facing);
    float highlight = pow(max(dot(normal, normalize(to_light + to_eye)), 0.0), 70.0);
    vec3 radiance = (albedo + sheen * grazing * (0.25 + albedo)) * light
        + gloss * (highlight * key + grazing * vec3(0.10, 0.12, 0.15));

    // Tone mapping: linear in the shadows, with a shoulder that rolls off towards white.
    radiance *= inversesqrt(1.0 + 0.6 * radiance * radiance);
    colour = vec4(sqrt(radiance), 1.0);
}
