"""A running comparison of methods: its commands, panes and timeline. It uses no OpenGL and no window."""
