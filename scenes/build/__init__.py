"""Turns a checked scene into the solver's model."""
