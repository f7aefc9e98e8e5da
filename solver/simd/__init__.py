"""Compiles formulas into SIMD kernels, and replays lists of kernel calls."""
