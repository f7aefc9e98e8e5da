"""Drawing a simulation with OpenGL 3.3."""
