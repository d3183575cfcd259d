"""The parts of the language beyond loops over arrays of real numbers, and how each is written."""

from collections.abc import Callable
from typing import NamedTuple

from tests.fuzz.complexes import COMPLEXES, complex_value
from tests.fuzz.lists import LISTS, list_value
from tests.fuzz.picks import INDEX_ARRAYS, MASKS
from tests.fuzz.records import RECORDS, record_value
from tests.fuzz.recursions import RECURSIONS
from tests.fuzz.reshapes import RESHAPES, reshaped_value
from tests.fuzz.tables import TABLES, table_value
from tests.fuzz.unions import NONES, WIDENINGS


class Feature(NamedTuple):
    statements: tuple
    value: Callable | None = None  # gives a number of some kind for any expression to use, or None


FEATURES = {
    "index arrays": Feature(INDEX_ARRAYS),
    "masks": Feature(MASKS),
    "reshapes": Feature(RESHAPES, reshaped_value),
    "lists": Feature(LISTS, list_value),
    "complex numbers": Feature(COMPLEXES, complex_value),
    "dicts and sets": Feature(TABLES, table_value),
    "None": Feature(NONES),
    "widening": Feature(WIDENINGS),
    "recursion": Feature(RECURSIONS),
    "records": Feature(RECORDS, record_value),
}
MAIN_FEATURES = tuple(FEATURES)[:5]
DIFFERENTIABLE_FEATURES = MAIN_FEATURES[:4]
