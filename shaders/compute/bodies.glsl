// What the vertices of a body have in common. `befores` must be declared first.

struct Body {
    vec3 gravity;  // m/s²
    float half_thickness;
    float sqrt_friction;
    float restitution;
    uint layers;
    uint mask;
};

INPUT(Body, bodies)

uniform float h;  // the substep, s

Body body_of(uint row) { return bodies[int(befores[row].w)]; }
