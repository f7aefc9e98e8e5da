// What PBD and XPBD share. A thread is an element, and those of a dispatch have no vertex in common.
#include "threads.glsl"

INPUT(vec4, anchors)
STORE(vec4, offsets)
INPUT(vec4, befores)
INPUT(uint, corners)       // a column of `count` numbers for each corner
INPUT(float, data)         // and for 1/size and each number of the rest data
STORE(float, multipliers)  // and for each term's λ

#include "corners.glsl"

uniform bool is_later;  // than the first iteration, where the multipliers start at zero

#define FIELD(table, index) table[uint(index) * count + ITEM]

uint[CORNERS] rows;
float[CORNERS] w;

Term[SOLVED] gather() {
    Rest rest;
    for (int i = 0; i < RESTS; i++) rest[i] = FIELD(data, 1 + i);
    for (int i = 0; i < CORNERS; i++) {
        rows[i] = FIELD(corners, i);
        w[i] = anchors[rows[i]].w;
    }
    Corners x = corners_now(rows);
#if !DAMPED
    return constraints(x, rest, moduli);
#else
    Term[SOLVED] terms = viscous_terms(x, corners_before(rows), rest, moduli, rate);
#if ELASTIC
    // Two squares with one gradient add up to one square: Eq. 26 of the XPBD paper, rearranged.
    Term[SOLVED] elastic = constraints(x, rest, moduli);
    for (int i = 0; i < SOLVED; i++) {
        terms[i].value = (elastic[i].value + rate * terms[i].value) / (1.0 + rate);
        terms[i].modulus += elastic[i].modulus;
    }
#endif
    return terms;
#endif
}

// Σ w ∇Ca·∇Cb over the corners.
float coupling(Term a, Term b) {
    float sum = 0.0;
    for (int i = 0; i < CORNERS; i++) sum += w[i] * dot(a.gradients[i], b.gradients[i]);
    return sum;
}

float total_so_far(int term) { return is_later ? FIELD(multipliers, term) : 0.0; }

// Δx = w Σ ∇C Δλ
void move(Term[SOLVED] terms, float[SOLVED] steps) {
    for (int i = 0; i < SOLVED; i++) FIELD(multipliers, i) = total_so_far(i) + steps[i];
    for (int corner = 0; corner < CORNERS; corner++) {
        vec3 impulse = vec3(0.0);
        for (int i = 0; i < SOLVED; i++) impulse += terms[i].gradients[corner] * steps[i];
        offsets[rows[corner]] += vec4(impulse * w[corner], 0.0);
    }
}
