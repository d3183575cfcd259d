"""What the language does with values: arithmetic, subscripts, assignments, joins and loops."""
