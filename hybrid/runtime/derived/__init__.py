"""Derivatives of a version: as a kernel in `gradients`, and as functions of its inputs in `routines`."""
