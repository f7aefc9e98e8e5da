"""The methods again, in OpenGL compute shaders. Only `coverage` can be imported without OpenGL."""
