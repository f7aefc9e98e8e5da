// Signed dihedral bending about edge 0→1, with wings 2 and 3. Rest: the angle.

const float SLIVER = 1e-10;  // (height / edge)² under which a wing has no usable normal

#define OWN_CHANGE
float change(float now, float before) {
    float angle = now - before;
    return angle - (abs(angle) > PI ? sign(angle) * 2.0 * PI : 0.0);
}

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    // In lengths of the edge: the products of a fine mesh's own would underflow.
    float per_length = 1.0 / norm(x[1]);
    vec3 edge = x[1] * per_length, wing2 = x[2] * per_length, wing3 = x[3] * per_length;
    vec3 n2 = cross(edge, wing2), n3 = cross(wing3, edge);
    vec2 squares = vec2(dot(n2, n2), dot(n3, n3));
    vec2 scales = min(squares.x, squares.y) > SLIVER ? -per_length / squares : vec2(0.0);
    vec3 g2 = n2 * scales.x, g3 = n3 * scales.y, g1 = -g2 * dot(wing2, edge) - g3 * dot(wing3, edge);
    float angle = angle_of(-dot(n2, wing3), dot(n2, n3));
    return Term[TERMS](Term(change(angle, rest[0]), balanced(g1, g2, g3), moduli[0]));
}

Block block(Corners x, Rest rest, vec4 moduli) {
    Term[TERMS] terms = constraints(x, rest, moduli);
    vec3 gradient = terms[0].gradients[CORNER];
    return gauss_newton(terms, mat3(moduli[0] * abs(terms[0].value) * dot(gradient, gradient)));
}
