"""Rewrites that bring every function into one normal form, and those that clean up after the scheduler."""
