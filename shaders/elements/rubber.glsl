// A neo-Hookean triangle. Rest: the shape gradients (p1, q1) and (0, q2).

Term term_of(float value, vec3 d0, vec3 d1, Rest rest, float modulus) {
    return Term(value, balanced(d0 * rest[0] + d1 * rest[1], d1 * rest[2]), modulus);
}

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    vec3 f0 = x[1] * rest[0], f1 = x[1] * rest[1] + x[2] * rest[2], area = cross(f0, f1);
    vec3 c0 = cross(f1, unit(area)), c1 = cross(unit(area), f0);  // ∂J/∂F
    float per_t = inversesqrt(dot(f0, f0) + dot(f1, f1) + 2.0 * norm(area));
    vec3 t0 = (f0 + c0) * per_t, t1 = (f1 + c1) * per_t;
    float skew = (dot(f0, f0) - dot(f1, f1)) * per_t, shear = 2.0 * dot(f0, f1) * per_t;
    return Term[TERMS](
        term_of(norm(area) - 1.0, c0, c1, rest, moduli[0]),
        term_of(skew, (2.0 * f0 - t0 * skew) * per_t, (-2.0 * f1 - t1 * skew) * per_t, rest, moduli[1]),
        term_of(shear, (2.0 * f1 - t0 * shear) * per_t, (2.0 * f0 - t1 * shear) * per_t, rest, moduli[1])
    );
}

Block block(Corners x, Rest rest, vec4 moduli) {
    vec3 f0 = x[1] * rest[0], f1 = x[1] * rest[1] + x[2] * rest[2], area = cross(f0, f1);
    float p = -rest[0], q = -rest[1] - rest[2], bulk = moduli[0], mu = moduli[1];
    vec3 swell = cross(f1 * p - f0 * q, unit(area));
    float stress = bulk * (norm(area) - 1.0) - mu, within = mu * (p * p + q * q);
    float tension = max(within + stress * dot(swell, swell) / norm(area), 0.0);
    mat3 hessian = about(unit(area), tension, within) + outer(swell, bulk);
    return Block((f0 * p + f1 * q) * mu + swell * stress, hessian);
}
