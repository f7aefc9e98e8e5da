"""Meshes: generators, file readers, repairs and tearing."""
