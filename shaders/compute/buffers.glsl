// The host binds each buffer by its name. A shader may declare eight, which is all that OpenGL 4.3 promises.
//
// The state has a vec4 a row in each of four buffers. A position is an anchor, which stands still through a
// substep, plus a small offset. Added up, float32 would lose g·h²; apart, they keep it.
//   anchors     xyz, and 1/m: zero where only the velocity moves a row
//   offsets     from the anchor, and 1 once VBD has found the vertex in contact
//   befores     the offset at the start of the substep, and the number of the row's body
//   velocities  m/s, and the number of the collider that carries the row, or −1
#define INPUT(Type, name) layout(std430) restrict readonly buffer name##_block { Type name[]; };
#define STORE(Type, name) layout(std430) restrict buffer name##_block { Type name[]; };

// The exact difference of two positions, before it is rounded.
vec3 between(vec3 anchor, vec3 offset, vec3 other_anchor, vec3 other_offset) {
    precise vec3 span = (other_anchor - anchor) + (other_offset - offset);
    return span;
}

#define SPAN(offsets, from, to) between(anchors[from].xyz, offsets[from].xyz, anchors[to].xyz, offsets[to].xyz)
