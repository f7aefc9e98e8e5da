"""What a scene may say, how that is checked, and how it is saved."""
