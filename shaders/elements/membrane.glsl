// A St Venant–Kirchhoff triangle in plane stress. Rest: the shape gradients (p1, q1) and (0, q2).

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    float p1 = rest[0], q1 = rest[1], q2 = rest[2];
    vec3 f0 = x[1] * p1, f1 = x[1] * q1 + x[2] * q2;
    float along = 0.5 * dot(f0, f0), across = 0.5 * dot(f1, f1);
    return Term[TERMS](
        Term(along + across - 1.0, balanced(f0 * p1 + f1 * q1, f1 * q2), moduli[0]),
        Term(along - across, balanced(f0 * p1 - f1 * q1, -f1 * q2), moduli[1]),
        Term(dot(f0, f1), balanced(f0 * q1 + f1 * p1, f0 * q2), moduli[1])
    );
}

Block block(Corners x, Rest rest, vec4 moduli) {
    Term[TERMS] terms = constraints(x, rest, moduli);
    float p = -rest[0], q = -rest[1] - rest[2];
    vec3 stress = moduli.xyy * vec3(terms[0].value, terms[1].value, terms[2].value);
    return gauss_newton(terms, mat3(max(dot(stress, vec3(p * p + q * q, p * p - q * q, 2.0 * p * q)), 0.0)));
}
