"""The table of dtypes is the only one."""

import ast
import re

import numpy as np

from hybrid import keywords
from hybrid.ir.types import DTYPES, OF_NUMPY_CLASS, ScalarType
from tests.test_layers import source


def test_only_the_table_and_the_keywords_name_the_rarer_dtypes():
    """Code that lists dtypes, or makes an exception of one that is only stored, cannot avoid these."""

    def words(node):
        return [getattr(node, field, None) for field in ("value", "attr", "id")]

    found = {
        module
        for module, tree in source().items()
        for node in ast.walk(tree)
        for word in words(node)
        if isinstance(word, str) and re.fullmatch(r"float16|uint16|.*bBhH.*|.*efd", word)
    }
    found |= {module for module, tree in source().items() if "'half'" in ast.unparse(tree)}
    assert found == {"hybrid.ir.types", "hybrid.keywords"}


def test_each_dtype_of_numbers_is_a_keyword():
    assert DTYPES.keys() - set(keywords.__all__) == {"bool"}


def test_the_table_agrees_with_numpy():
    assert all(traits.kind == np.dtype(name).kind for name, traits in DTYPES.items())
    assert OF_NUMPY_CLASS[np.longlong] == OF_NUMPY_CLASS[np.int64] == ScalarType("int64")
    assert np.longdouble not in OF_NUMPY_CLASS
