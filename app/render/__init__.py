"""Draws the panes and the text over them with OpenGL 3.3, into a window or offscreen."""
