// An orthotropic St Venant–Kirchhoff triangle. Rest: the shape gradients (p1, q1) and (p2, q2).

float ratio(vec4 moduli) { return moduli[3] / (moduli[0] + TINY); }

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    float p1 = rest[0], q1 = rest[1], p2 = rest[2], q2 = rest[3], r = ratio(moduli);
    vec3 f0 = x[1] * p1 + x[2] * p2, f1 = x[1] * q1 + x[2] * q2, g = f1 * r;
    float along = 0.5 * (dot(f0, f0) - 1.0), across = 0.5 * r * (dot(f1, f1) - 1.0);
    return Term[TERMS](
        Term(along + across, balanced(f0 * p1 + g * q1, f0 * p2 + g * q2), moduli[0]),
        Term(along - across, balanced(f0 * p1 - g * q1, f0 * p2 - g * q2), moduli[1]),
        Term(dot(f0, f1), balanced(f0 * q1 + f1 * p1, f0 * q2 + f1 * p2), moduli[2])
    );
}

Block block(Corners x, Rest rest, vec4 moduli) {
    Term[TERMS] terms = constraints(x, rest, moduli);
    float p = -rest[0] - rest[2], q = -rest[1] - rest[3];
    vec3 s = moduli.xyz * vec3(terms[0].value, terms[1].value, terms[2].value);
    float tension = (s[0] + s[1]) * p * p + (s[0] - s[1]) * ratio(moduli) * q * q + 2.0 * s[2] * p * q;
    return gauss_newton(terms, mat3(max(tension, 0.0)));
}
