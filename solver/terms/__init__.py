"""What acts on the bodies besides their own elements."""
