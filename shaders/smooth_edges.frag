#version 330 core
// Cheap anti-aliasing for software renderers: where brightness changes sharply, blur along the edge.
uniform sampler2D picture;  // as large as the target

out vec4 colour;

float brightness(vec2 at) {
    return dot(textureLod(picture, at, 0.0).rgb, vec3(0.4, 0.5, 0.1));
}

void main() {
    vec2 pixel = 1.0 / vec2(textureSize(picture, 0)), uv = gl_FragCoord.xy * pixel;
    vec2 up = 0.5 * pixel, down = vec2(up.x, -up.y);
    float rising = brightness(uv + up) - brightness(uv - up);
    float falling = brightness(uv + down) - brightness(uv - down);
    vec2 edge = vec2(falling - rising, rising + falling);
    // The nearer an edge is to level or upright, the longer its stairs.
    vec2 reach = 0.4 * pixel * clamp(edge / (min(abs(edge.x), abs(edge.y)) + 0.025), -3.0, 3.0);
    colour = 0.5 * (textureLod(picture, uv + reach, 0.0) + textureLod(picture, uv - reach, 0.0));
}
