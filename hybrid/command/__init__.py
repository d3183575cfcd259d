"""The `hybrid` command."""

from hybrid.command.cli import main

__all__ = ["main"]
