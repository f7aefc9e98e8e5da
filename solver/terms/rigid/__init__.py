"""Rigid bodies, their contacts, and joints."""
