"""Bounds on the work of one translation. docs/language.md states them."""

NESTING = 100  # blocks, and operators that are not a plain chain, inside each other
HELPER_DEPTH = 32
UNROLLING = 256  # copies of a body that `const_range` makes, counting the loops around it
FORCED_UNROLLING = 4096  # copies of a body that cannot be compiled as a loop
SHORT_LOOP = 64  # a loop this short is unrolled to give a tuple or a string one type
ITEMS = 4096  # in a tuple or list that is not just numbers of one type
TUPLE_AS_TABLE = 32  # a longer tuple of numbers is passed as an array
STATEMENTS = 100_000  # translated, counting every copy
CONSTANT_BITS = 1 << 16
CASES = 4  # types of array, and numbers, that meet in one variable
CONSTANT_CASES = 32  # counting strings and members of enums too
LIST_DEPTH = 16
SHOWN_EXTENTS = 16  # in a message
RANK = 64  # as in NumPy
