"""Checked loop transformations, and the scheduler that chooses among them."""
