"""A scene in motion: the public `Simulation` and `Body`, and live changes."""
