// Rope bending at corner 1. Rest: 1/l0, 1/l1 and |t1 − t0|.

vec3 levers(Rest rest) { return vec3(rest[0], -(rest[0] + rest[1]), rest[1]); }

vec3 turn(Corners x, Rest rest) { return (x[2] - x[1]) * rest[1] - x[1] * rest[0]; }

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    vec3 bend = turn(x, rest), way = unit(bend), lever = levers(rest);
    return Term[TERMS](Term(norm(bend) - rest[2], balanced(way * lever[1], way * lever[2]), moduli[0]));
}

Block block(Corners x, Rest rest, vec4 moduli) {
    Term[TERMS] terms = constraints(x, rest, moduli);
    float lever = levers(rest)[CORNER];
    // A straight rope's turn is rounding alone, which must not decide its stiffness.
    float across = moduli[0] * max(1.0 - rest[2] / max(norm(turn(x, rest)), 1e-6), 0.0);
    return gauss_newton(terms, mat3(across * lever * lever) - outer(terms[0].gradients[CORNER], across));
}
