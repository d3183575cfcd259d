"""Transformations that reshape scalar loops."""
