// A spring of zero length, which attaches a vertex to the hand.

Term[TERMS] constraints(Corners x, Rest rest, vec4 moduli) {
    Term[TERMS] terms;
    for (int axis = 0; axis < 3; axis++) terms[axis] = Term(x[1][axis], balanced(mat3(1.0)[axis]), moduli[0]);
    return terms;
}

Block block(Corners x, Rest rest, vec4 moduli) {
    return gauss_newton(constraints(x, rest, moduli), mat3(0.0));
}
