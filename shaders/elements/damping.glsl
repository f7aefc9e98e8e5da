// Damping over a substep is the energy ½ (τ/h) k (C − C_before)², with `rate` = τ/h.
// A kind may define its own `damped_strains` and `change`.
#ifndef OWN_DAMPING
#define damped_strains constraints
#endif
#ifndef OWN_CHANGE
float change(float now, float before) { return now - before; }
#endif

Term[STRAINS] viscous_terms(Corners x, Corners before, Rest rest, vec4 moduli, float rate) {
    Term[STRAINS] terms = damped_strains(x, rest, moduli), earlier = damped_strains(before, rest, moduli);
    for (int i = 0; i < STRAINS; i++) {
        terms[i].value = change(terms[i].value, earlier[i].value);
        terms[i].modulus *= rate;
    }
    return terms;
}
