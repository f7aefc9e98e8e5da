#version 330 core
// Cheap anti-aliasing for software renderers: where brightness changes sharply, blur along the edge.
uniform sampler2D picture;
uniform float strength;  // in pixels; zero copies the picture

in vec2 uv;
out vec4 colour;

float brightness(vec2 at) {
    return dot(texture(picture, at).rgb, vec3(0.4, 0.5, 0.1));
}

void main() {
    vec2 pixel = 1.0 / vec2(textureSize(picture, 0)), corner = 0.5 * pixel;
    float rising = brightness(uv + corner) - brightness(uv - corner);
    float falling = brightness(uv + vec2(corner.x, -corner.y)) - brightness(uv + vec2(-corner.x, corner.y));
    vec2 edge = vec2(falling - rising, rising + falling);
    // The nearer an edge is to level or upright, the longer its stairs.
    vec2 reach = strength * pixel * clamp(edge / (min(abs(edge.x), abs(edge.y)) + 0.025), -3.0, 3.0);
    colour = 0.5 * (texture(picture, uv + reach) + texture(picture, uv - reach));
}
