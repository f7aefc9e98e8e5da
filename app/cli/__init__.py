"""The `drapelab` command: its arguments, and the subcommands that need no window."""

from drapelab.app.cli.dispatch import main

__all__ = ["main"]
