// XPBD's form of a tet for small steps: ψ + const = ½μ|F|² + ½(λ + μ)(J − γ)². VBD has no use for it.
#include "deformation.glsl"

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    mat3 f = deformation(x, rest), c = cofactor(f);
    float mu = moduli[0], stiff = mu + bulk_like(moduli), size = sqrt(trace(transpose(f) * f) + TINY);
    return Term[TERMS](
        Term(size, at_corners(f / size, rest), mu),
        Term(dot(f[0], c[0]) - (1.0 + mu / stiff), at_corners(c, rest), stiff)
    );
}
