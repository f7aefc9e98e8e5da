// (∇C W ∇Cᵀ + α~) Δλ = −C − α~ λ (Macklin et al. 2016, Eq. 16), over the constraints of one element together.
#include "projection.glsl"

uniform float per_h_squared;

const float ROUNDING = 1.0 + 1e-6;  // keeps a block of dependent, nearly rigid constraints positive definite

#define A(row, column) matrix[(row) * SOLVED + (column)]

void main() {
    if (ITEM >= count) return;
    Term[SOLVED] terms = gather();
    float[SOLVED * SOLVED] matrix;
    float[SOLVED] steps;
    float large_strains = 0.0, diagonal = 0.0;
    for (int i = 0; i < SOLVED; i++) {
        for (int j = 0; j <= i; j++) A(i, j) = coupling(terms[i], terms[j]);
        large_strains += abs(terms[i].value) / LARGE_STRAIN;
        diagonal += A(i, i);
    }
    for (int i = 0; i < SOLVED; i++) {
        float compliance = min(FIELD(data, 0) * (per_h_squared / terms[i].modulus), 1.0 / TINY);
        A(i, i) = A(i, i) * ROUNDING + compliance + (ELASTIC == 0 ? large_strains * diagonal : 0.0);
        steps[i] = -terms[i].value - compliance * total_so_far(i);
    }

    for (int j = 0; j < SOLVED; j++) {  // LDLᵀ
        for (int i = j + 1; i < SOLVED; i++) {
            float factor = A(i, j) / A(j, j);
            steps[i] -= factor * steps[j];
            for (int k = j + 1; k <= i; k++) A(i, k) -= factor * A(k, j);
        }
    }
    for (int j = SOLVED - 1; j >= 0; j--) {
        for (int i = j + 1; i < SOLVED; i++) steps[j] -= A(i, j) * steps[i];
        steps[j] /= A(j, j);
    }
    move(terms, steps);
}
