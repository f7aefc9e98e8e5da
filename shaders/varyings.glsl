// What every vertex shader hands to lit.frag.
struct Fragment {
    vec3 position;  // m
    vec3 normal;
    vec3 colour;    // sRGB
    vec3 pattern;   // the rest position, in repeats of the check
};
