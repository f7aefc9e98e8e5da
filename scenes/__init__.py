"""Scene files: their schema, their meshes, and the simulation built from them."""
