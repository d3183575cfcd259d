"""Walks the syntax tree. Start at `interpreter`."""
