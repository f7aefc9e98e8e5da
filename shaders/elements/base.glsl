// What each kind of element builds on. Its file mirrors the one in solver/elements, which has the derivation.
// It supplies `constraints`, and `block` for VBD's vertex at CORNER. Corners are measured from the first.
#include "algebra.glsl"

#define Corners vec3[CORNERS]
#define Rest float[RESTS]

// A term of the energy: ½ · size · modulus · value².
struct Term {
    float value;
    Corners gradients;
    float modulus;
};

// The energy's gradient at one corner, and its Hessian there made positive semi-definite.
struct Block {
    vec3 gradient;
    mat3 hessian;
};

// The given gradients, preceded by the one at corner 0 that makes them sum to zero.
#if CORNERS == 2
Corners balanced(vec3 a) { return Corners(-a, a); }
#elif CORNERS == 3
Corners balanced(vec3 a, vec3 b) { return Corners(-(a + b), a, b); }
#else
Corners balanced(vec3 a, vec3 b, vec3 c) { return Corners(-(a + b + c), a, b, c); }
#endif

void add_term(inout Block sum, Term term) {
    sum.gradient += term.gradients[CORNER] * (term.modulus * term.value);
    sum.hessian += outer(term.gradients[CORNER], term.modulus);
}

Block gauss_newton(Term[TERMS] terms, mat3 geometric_stiffness) {
    Block sum = Block(vec3(0.0), geometric_stiffness);
    for (int i = 0; i < TERMS; i++) add_term(sum, terms[i]);
    return sum;
}
