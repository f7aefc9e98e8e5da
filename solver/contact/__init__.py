"""Contact, shared by all methods. docs/contact.md explains how its parts fit together."""
