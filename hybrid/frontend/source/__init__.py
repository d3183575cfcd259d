"""Finds the text and the syntax tree of a function, wherever it was typed."""
