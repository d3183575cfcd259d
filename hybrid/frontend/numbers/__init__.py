"""The types of numbers and of operations on them."""
