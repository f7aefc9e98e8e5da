// A link that resists a change of length. Rest: that length.

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    return Term[TERMS](Term(norm(x[1]) - rest[0], balanced(unit(x[1])), moduli[0]));
}

Block block(Corners x, Rest rest, vec4 moduli) {
    Term[TERMS] terms = constraints(x, rest, moduli);
    return gauss_newton(terms, about(unit(x[1]), 0.0, moduli[0] * max(terms[0].value, 0.0) / norm(x[1])));
}
