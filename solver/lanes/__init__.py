"""Turns plain Python formulas into SIMD machine code; docs/architecture.md explains how."""
