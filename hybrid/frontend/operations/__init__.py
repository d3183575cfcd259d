"""What the language does with values: operators, subscripts, views, assignments and joins."""
