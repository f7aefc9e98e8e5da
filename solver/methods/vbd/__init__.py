"""Vertex block descent, with its optional line search and acceleration."""
