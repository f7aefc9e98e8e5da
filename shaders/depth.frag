#version 330 core
// Shadow maps need depth alone.
void main() {}
