"""The desktop window: its event loop, the pointer and the keys, and the worker thread behind it."""
