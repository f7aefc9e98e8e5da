"""Measurements of a run: its error, fabric tests, claims and the microscope."""
