"""Finding occupied sites, and the pairs of them that a window joins."""
