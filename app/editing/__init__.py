"""The scene as a document: arranging it, undo, saving and reloading."""
