// Adds inertia and hard contact to each block, and takes Δx = H⁻¹ f (Chen et al. 2024, Eq. 7).
#include "threads.glsl"

INPUT(vec4, anchors)
STORE(vec4, offsets)
INPUT(vec4, befores)
STORE(vec4, targets)

#include "vbd_blocks.glsl"
#include "contact.glsl"

uniform float iterations;

void main() {
    if (ITEM >= count) return;
    uint row = rows[ITEM];
    mat3 block = load_block(ITEM);
    store_block(ITEM, mat3(0.0));
    if (anchors[row].w == 0.0) return;

    vec4 offset = offsets[row];
    float weight = 1.0 / (anchors[row].w * h * h), stiffness = dot(block[1], vec3(1.0));
    float levenberg = LEVENBERG_SHARE / iterations * max(stiffness - LEVENBERG_ONSET * iterations * weight, 0.0);
    vec3 force = block[0] + (targets[row].xyz - offset.xyz) * weight;
    mat3 hessian = hessian_of(block) + mat3(weight + levenberg);
    targets[row].w = stiffness;

    Body body = body_of(row);
    for (uint i = 0u; i < collider_count; i++) {
        if (!meets(body, colliders[i])) continue;
        ContactPoint at = contact_point(colliders[i], body, anchors[row].xyz, offset.xyz, befores[row].xyz);
        vec3 n = at.normal;
        float along = dot(n, hessian * n), pressing = -dot(force, n) - along * at.gap;
        if (pressing <= 0.0) continue;
        float across = largest_across(hessian, n);
        force += n * pressing + limited(n * dot(n, force) - force - at.slip * across, at.friction * pressing);
        hessian = about(n, along, across);
        offset.w = 1.0;
    }
    offsets[row] = offset + vec4(solve(hessian, force, 0.5 * weight), 0.0);
}
