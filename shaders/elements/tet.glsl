// A stable neo-Hookean tetrahedron, as two constraints that vanish at rest: ψ = ½μ S² + ½λ(J − 1)².
#include "deformation.glsl"

const float NOISE = 1e-13;  // S² under this is rounding, and its square root has no gradient

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    mat3 f = deformation(x, rest), c = cofactor(f), e = transpose(f) * f - mat3(1.0);
    float swell = dot(f[0], c[0]) - 1.0;
    // S² = |F|² − 3 − 2(J − 1) + (J − 1)² cancels to first order, which in float32 would hide strains under
    // 0.05 %. With J² = det(1 + e), it has terms of the second order alone.
    float squared = 2.0 * swell * swell - trace(cofactor(e)) - determinant(e);
    float strain = sqrt(max(squared, NOISE));
    mat3 derivative = (f + c * (swell - 1.0)) * (squared > NOISE ? 1.0 / strain : 0.0);
    return Term[TERMS](
        Term(strain, at_corners(derivative, rest), moduli[0]),
        Term(swell, at_corners(c, rest), bulk_like(moduli))
    );
}

Block block(Corners x, Rest rest, vec4 moduli) {
    mat3 f = deformation(x, rest), c = cofactor(f);
    vec3 own = shape_of(rest) * vec3(-1.0), swelling = c * own;
    float mu = moduli[0], stiff = mu + bulk_like(moduli), pressure = stiff * (dot(f[0], c[0]) - 1.0) - mu;
    return Block(f * own * mu + swelling * pressure, mat3(mu * dot(own, own)) + outer(swelling, stiff));
}

Term stretch(mat3 f, vec3 weights, Rest rest, float modulus) {
    mat3 weighted = mat3(f[0] * weights[0], f[1] * weights[1], f[2] * weights[2]);
    return Term(0.5 * trace(transpose(f) * weighted), at_corners(weighted, rest), modulus);
}

// Green's strain in six orthogonal parts.
#define OWN_DAMPING
Term[STRAINS] damped_strains(Corners x, Rest rest, vec4 moduli) {
    mat3 f = deformation(x, rest);
    float mu = moduli[0];
    return Term[STRAINS](
        stretch(f, vec3(1.0, 1.0, 1.0), rest, moduli[1] + mu * (2.0 / 3.0)),
        stretch(f, vec3(1.0, -1.0, 0.0), rest, mu),
        stretch(f, vec3(1.0, 1.0, -2.0), rest, mu / 3.0),
        Term(dot(f[0], f[1]), at_corners(mat3(f[1], f[0], vec3(0.0)), rest), mu),
        Term(dot(f[0], f[2]), at_corners(mat3(f[2], vec3(0.0), f[0]), rest), mu),
        Term(dot(f[1], f[2]), at_corners(mat3(vec3(0.0), f[2], f[1]), rest), mu)
    );
}
