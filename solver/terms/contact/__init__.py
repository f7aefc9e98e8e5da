"""Contact of deformable bodies with colliders, with each other and with themselves."""
