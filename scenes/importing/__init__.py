"""Mesh files: reading them, repairing them, and filling a surface with tets."""
