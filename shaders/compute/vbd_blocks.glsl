// The vertices of one colour, in groups of LANES, and their blocks: a force and a symmetric 3×3 Hessian.

INPUT(uint, rows)
STORE(float, blocks)

#define BLOCK(place, field) blocks[((place) / LANES * 9u + (field)) * LANES + (place) % LANES]

mat3 packed_block(vec3 force, mat3 m) {
    return mat3(force, vec3(m[0][0], m[1][1], m[2][2]), vec3(m[1][2], m[0][2], m[0][1]));
}

mat3 hessian_of(mat3 block) {
    vec3 d = block[1], o = block[2];
    return mat3(d.x, o.z, o.y, o.z, d.y, o.x, o.y, o.x, d.z);
}

mat3 load_block(uint place) {
    mat3 block;
    for (uint field = 0u; field < 9u; field++) block[field / 3u][field % 3u] = BLOCK(place, field);
    return block;
}

void store_block(uint place, mat3 block) {
    for (uint field = 0u; field < 9u; field++) BLOCK(place, field) = block[field / 3u][field % 3u];
}
