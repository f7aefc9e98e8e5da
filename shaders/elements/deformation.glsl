// What the two forms of a tet share. Rest: the upper triangle of Dm⁻¹.

// Its columns are the shape gradients of corners 1, 2 and 3.
mat3 shape_of(Rest rest) { return mat3(rest[0], rest[1], rest[2], 0.0, rest[3], rest[4], 0.0, 0.0, rest[5]); }

mat3 deformation(Corners x, Rest rest) { return mat3(x[1], x[2], x[3]) * transpose(shape_of(rest)); }

mat3 cofactor(mat3 f) { return mat3(cross(f[1], f[2]), cross(f[2], f[0]), cross(f[0], f[1])); }

// Turns a derivative with respect to F into one at each corner.
Corners at_corners(mat3 derivative, Rest rest) {
    mat3 gradients = derivative * shape_of(rest);
    return balanced(gradients[0], gradients[1], gradients[2]);
}

float bulk_like(vec4 moduli) { return moduli[1] + 1e-9 * moduli[0]; }
