"""Panels and overlays, drawn with Dear ImGui."""
