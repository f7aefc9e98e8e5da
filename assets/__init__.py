"""Material presets and pictures."""
