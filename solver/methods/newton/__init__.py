"""Newton's method on the whole energy at once, for the reference method and the static solve."""
