"""Reverse mode. Start at `adjoint`."""
