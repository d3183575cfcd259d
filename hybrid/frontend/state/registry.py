"""The tables of library functions and methods that the front end implements."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from hybrid.frontend.state.values import Known, Value
from hybrid.ir import record

# A handler takes the context and then the call's arguments, under the names that Python or NumPy gives them.
Handler = Callable[..., Value]
H = TypeVar("H", bound=Handler)
R = TypeVar("R", bound=Callable[..., Any])

FUNCTIONS: dict[int, Handler] = {}  # by the id of the object, which the library keeps alive
CONSUMERS: set[int] = set()  # those that take a generator of any length
ARRAY_METHODS: dict[str, Handler] = {}
NUMBER_METHODS: dict[str, Handler] = {}
SEQUENCE_METHODS: dict[str, Handler] = {}
COMPLEX_RECIPES: dict[str, Callable[..., Any]] = {}  # by the name of an intrinsic
UFUNC_METHODS: dict[str, Handler] = {}  # each is given the ufunc itself, after the context


def implements(*functions: object, method: str = "", consumes: bool = False) -> Callable[[H], H]:
    """Registers a handler for these functions, and as the array method of that name."""

    def register(handler: H) -> H:
        FUNCTIONS.update(dict.fromkeys(map(id, functions), handler))
        CONSUMERS.update(map(id, functions if consumes else ()))
        if method:
            ARRAY_METHODS[method] = handler
        return handler

    return register


@record
class _RecipeHandler:
    recipe: Callable[..., Any]

    def __call__(self, cx: Any, /, *args: Value, **keywords: Value) -> Value:
        return cx.call(Known(self.recipe), args, keywords)  # type: ignore[no-any-return]

    @property
    def __signature__(self) -> inspect.Signature:
        context = inspect.Parameter("cx", inspect.Parameter.POSITIONAL_ONLY)
        return inspect.Signature([context, *inspect.signature(self.recipe).parameters.values()])


def stands_for(*functions: object, method: str = "") -> Callable[[R], R]:
    """Registers a recipe, which has their parameters, for these functions and as the array method of that name."""

    def register(recipe: R) -> R:
        implements(*functions, method=method)(_RecipeHandler(recipe))
        return recipe

    return register


def primitive(handler: Handler) -> Callable[..., Any]:
    """Lets recipes call this handler, without its first argument."""
    FUNCTIONS[id(handler)] = handler
    return handler


def method(table: dict[str, Handler], name: str) -> Callable[[H], H]:
    def register(handler: H) -> H:
        table[name] = handler
        return handler

    return register
