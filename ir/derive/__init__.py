"""Derivatives, from IR to IR. `forward` and `reverse` write them, and `lowering` makes them ready to compile."""
