"""Collision detection: it finds the pairs that touch, and applies no contact force."""
