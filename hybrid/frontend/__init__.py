"""From Python source to typed IR.

One abstract interpreter runs the function on what is known at compile time, and emits IR for the rest.
Start at `syntax.interpreter`, and see `state.values` for what an expression can evaluate to.
"""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Any

from hybrid.frontend.source.hooks import unchecked
from hybrid.frontend.source.namespace import function_from_source, python_function
from hybrid.frontend.source.snapshots import remember_source
from hybrid.ir.types import notice_bfloat16

if TYPE_CHECKING:
    from hybrid.base.kernels import Recipe
    from hybrid.base.translation import Translation

__all__ = ["function_from_source", "python_function", "remember_source", "translate", "unchecked"]


def translate(function: FunctionType, args: tuple[Any, ...], recipe: Recipe, itemized: bool) -> Translation:
    """The version of `function` that serves these arguments: one value for each parameter, `*args` as a tuple."""
    from hybrid.frontend.syntax import interpreter  # late, to keep `import hybrid` quick
    from hybrid.ir.verify import Form, is_verifying, verify

    notice_bfloat16()
    translation = interpreter.translate(function, args, recipe, itemized)
    if is_verifying():
        verify(translation.function, "the front end", {Form.UNSCHEDULED})
    return translation
