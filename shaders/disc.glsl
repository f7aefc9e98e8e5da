// The index-th of `count` points spread evenly over the unit disc, on a sunflower spiral.
vec2 disc_point(int index, int count) {
    float angle = 2.39996323 * float(index);
    return sqrt((float(index) + 0.5) / float(count)) * vec2(cos(angle), sin(angle));
}
