"""Rigid bodies and joints. Both reach the methods as ties: constraints that are linear in the state."""
