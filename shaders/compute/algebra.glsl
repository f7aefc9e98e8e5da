// Small linear algebra, as in solver/simd/algebra.py.

const float PI = 3.14159265358979;
const float TINY = 1e-30;  // keeps a division finite

// Never exactly zero, so it is safe to divide by.
float norm(vec3 v) { return sqrt(dot(v, v) + TINY); }

vec3 unit(vec3 v) { return v / norm(v); }

vec3 limited(vec3 v, float limit) { return v * min(limit / norm(v), 1.0); }

float trace(mat3 m) { return m[0][0] + m[1][1] + m[2][2]; }

mat3 outer(vec3 v, float scale) { return outerProduct(v, v * scale); }

// With eigenvalue `along` for a unit axis and `across` at right angles to it.
mat3 about(vec3 axis, float along, float across) { return outer(axis, along - across) + mat3(across); }

// The larger eigenvalue within the plane at right angles to a unit axis.
float largest_across(mat3 m, vec3 axis) {
    mat3 plane = about(axis, 0.0, 1.0), within = plane * m * plane;
    float mean = 0.5 * trace(within);
    mat3 deviation = within / (mean + TINY) - plane;
    return mean * (1.0 + sqrt(max(0.5 * trace(deviation * deviation), 0.0)));
}

// m⁻¹ b by LDLᵀ, or zero unless every pivot is above `least_pivot`.
vec3 solve(mat3 m, vec3 b, float least_pivot) {
    vec3 first = m[0] / m[0][0];
    vec2 second = m[1].yz - first.y * m[0].yz;
    float factor = second.y / second.x;
    vec3 pivots = vec3(m[0][0], second.x, m[2][2] - first.z * m[0][2] - factor * second.y);
    b.yz -= first.yz * b.x;
    b.z -= factor * b.y;
    b /= pivots;
    b.y -= factor * b.z;
    b.x -= dot(first.yz, b.yz);
    return all(greaterThan(pivots, vec3(least_pivot))) ? b : vec3(0.0);
}

// atan2 to float32's accuracy. OpenGL promises none for its own.
float angle_of(float y, float x) {
    float small = min(abs(x), abs(y)), large = max(abs(x), abs(y));
    bool past_eighth = small > (sqrt(2.0) - 1.0) * large;
    float t = past_eighth ? (small - large) / (small + large) : small / (large + TINY), s = t * t;
    // atan(t)/t at five Chebyshev points of s.
    float angle = t * (0.99999998 + s * (-0.33332786 + s * (0.19974082 + s * (-0.13848490 + s * 0.07976292))));
    angle += past_eighth ? PI / 4.0 : 0.0;
    angle = abs(y) > abs(x) ? PI / 2.0 - angle : angle;
    angle = x < 0.0 ? PI - angle : angle;
    return y < 0.0 ? -angle : angle;
}
