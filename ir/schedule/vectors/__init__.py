"""Lanes, register tiles, and the copies and hints that feed them."""
