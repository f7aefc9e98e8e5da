"""Writes a run for other programs: meshes, arrays, films and plots."""
