"""The window's panels, toolbar and dialogs, drawn with Dear ImGui."""
