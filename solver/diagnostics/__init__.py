"""Readings of a state: forces, energy, strain and the residual. None of them changes it."""
