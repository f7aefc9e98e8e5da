"""The command line and the window, in layers: view, session, editing, render, export, window and cli."""
