// Moves each anchor to where its vertex has got to, and then predicts y = x + h v + h² g.
#include "threads.glsl"

STORE(vec4, anchors)
STORE(vec4, offsets)
STORE(vec4, befores)
STORE(vec4, velocities)
INPUT(vec4, displacements)  // m that the air adds to a vertex's travel

#include "bodies.glsl"
#include "colliders.glsl"

uniform float loss;  // share of a velocity that drag takes in a substep

void main() {
    uint row = ITEM;
    if (row >= count) return;
    vec3 old = anchors[row].xyz, offset = offsets[row].xyz, velocity = velocities[row].xyz;
    // Knuth's two-sum: the remainder is exactly what the sum rounds away.
    precise vec3 anchor = old + offset, taken = anchor - old;
    precise vec3 remainder = (old - (anchor - taken)) + (offset - taken);

    vec3 travel = velocity * h;
    if (anchors[row].w > 0.0) {
        travel += displacements[row].xyz;
        travel += body_of(row).gravity * h * h - travel * loss;
    } else if (velocities[row].w >= 0.0) {
        Collider carrier = colliders[int(velocities[row].w)];
        travel = travel_from(carrier, arm_of(carrier, anchor, remainder));
    }
    precise vec3 predicted = remainder + travel;
    anchors[row].xyz = anchor;
    befores[row].xyz = remainder;
    offsets[row] = vec4(predicted, 0.0);
}
