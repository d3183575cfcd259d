"""Library functions written in the language itself, and compiled as helpers.

So they are emulated, scheduled, checked and differentiated like the user's own code. They follow NumPy's typing and
the default rule for negative indices, whoever calls them. Their globals and defaults are constants.
"""

from hybrid.frontend.recipes import joining, linear_algebra, ordering, positions, sampling, statistics

__all__ = ["joining", "linear_algebra", "ordering", "positions", "sampling", "statistics"]
