"""Checks the rules that the IR's docstrings state, so that a pass which breaks one is caught at once, and by name.

It runs after the front end and after each pass if HYBRID_VERIFY is set, as in the tests and the fuzzer.
"""

from __future__ import annotations

import os
from collections.abc import Collection

from hybrid.ir import nodes as n
from hybrid.ir.errors import InternalError
from hybrid.ir.traverse import find
from hybrid.ir.verify.forms import Form, form_breaches, loop_breaches
from hybrid.ir.verify.scopes import scope_breaches
from hybrid.ir.verify.types import type_breaches

__all__ = ["Form", "is_verifying", "verify"]


def is_verifying() -> bool:
    return bool(os.environ.get("HYBRID_VERIFY"))


def verify(function: n.Function, after: str, forms: Collection[Form]) -> None:
    """Raises InternalError for the first rule that the function or a helper breaks. It is said to be in `forms`."""
    pending, seen = [function], {id(function)}
    while pending:
        each = pending.pop()
        checks = (
            form_breaches(each, forms),
            type_breaches(each),
            scope_breaches(each, Form.SPLIT in forms),
            loop_breaches(each, Form.SPLIT in forms),
        )
        for stmt, problem in (breach for check in checks for breach in check):
            where = f"{type(stmt).__name__} on line {stmt.span.line} of `{each.name}`"
            raise InternalError(f"after `{after}`, in the {where}: {problem}")
        helpers = {id(call.function): call.function for call in find(each.body, n.Call)}
        pending += [helper for key, helper in helpers.items() if key not in seen]
        seen.update(helpers)
