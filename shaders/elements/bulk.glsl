// A tet that resists a change of volume alone. Rest: 1/6V0.

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    Corners gradients = balanced(
        cross(x[2], x[3]) * rest[0], cross(x[3], x[1]) * rest[0], cross(x[1], x[2]) * rest[0]
    );
    return Term[TERMS](Term(dot(x[1], gradients[1]) - 1.0, gradients, moduli[0]));
}

Block block(Corners x, Rest rest, vec4 moduli) {
    return gauss_newton(constraints(x, rest, moduli), mat3(0.0));
}
