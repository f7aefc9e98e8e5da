"""What a pane shows, as plain arrays: the camera, picking, and the shapes to draw. It uses no OpenGL."""
