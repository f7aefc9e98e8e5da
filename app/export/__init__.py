"""Writing a run for other programs."""
