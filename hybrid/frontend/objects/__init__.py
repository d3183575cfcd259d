"""Attributes, and instances of the user's classes."""
