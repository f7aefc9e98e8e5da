// Δx = −k' w ∇C · C / W (Müller et al. 2006, Eq. 8 and 9), for the constraints of one element in turn.
#include "projection.glsl"

INPUT(float, fractions)        // k'
INPUT(float, rest_mobilities)  // W at rest

void main() {
    if (ITEM >= count) return;
    Term[SOLVED] terms = gather();
    float[SOLVED] steps;
    for (int i = 0; i < SOLVED; i++) {
        float value = terms[i].value, fraction = FIELD(fractions, i);
        for (int earlier = 0; earlier < i; earlier++) value += coupling(terms[i], terms[earlier]) * steps[earlier];
        float mobility = FIELD(rest_mobilities, i) * (1.0 - fraction) + fraction * coupling(terms[i], terms[i]);
        steps[i] = mobility > sqrt(TINY) ? -fraction * value / mobility : 0.0;
    }
    move(terms, steps);
}
