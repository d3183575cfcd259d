"""Calls. A helper is translated afresh at each call, for the values that it is given there."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from types import FunctionType, MethodType
from typing import Any

from hybrid.base.dialect import Dialect
from hybrid.base.kernels import is_kernel, recipe_of
from hybrid.base.packing import Form
from hybrid.frontend import library, random
from hybrid.frontend.numbers import scalars
from hybrid.frontend.objects import named_tuples
from hybrid.frontend.operations import iteration
from hybrid.frontend.operations.joins import join, temporaries
from hybrid.frontend.operations.variables import (
    bind,
    keepable,
    paired,
    placed,
    reading_inputs,
    settle,
    snapshot,
    usable,
)
from hybrid.frontend.source.definitions import Definition, source_of
from hybrid.frontend.source.hooks import is_checking_wrapper
from hybrid.frontend.source.outsiders import (
    is_installed,
    is_library_file,
    is_numba_stub,
    numba_kind,
    package_of,
    public_name,
)
from hybrid.frontend.state import limits, liveness
from hybrid.frontend.state.context import Context, Unreachable
from hybrid.frontend.state.inputs import LIBRARIES
from hybrid.frontend.state.liveness import Liveness, Names
from hybrid.frontend.state.scope import Binding, Edge, Home, Jump, Scope, resolve_jumps
from hybrid.frontend.state.values import (
    ABSENT,
    NONE,
    Closure,
    Group,
    Known,
    Method,
    Record,
    Scalar,
    Stored,
    Value,
    constant,
    describe,
    map_leaves,
    operands_of,
    pack,
)
from hybrid.frontend.syntax import numba_helpers, recursion, signatures
from hybrid.frontend.syntax.local_lists import with_lists_rebound
from hybrid.ir import build, traverse
from hybrid.ir import nodes as n
from hybrid.ir.errors import CompileError, Span
from hybrid.ir.passes.recursion import without_recursion

Keywords = dict[str, Value]
_UNREAD = (*LIBRARIES, "random", "numba")  # packages whose functions are never translated from their source


def closure(cx: Context, node: Definition) -> Closure:
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    given = [
        *zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]

    def frozen(leaf: Value) -> Value:
        return replace(leaf, expr=cx.copy(leaf.expr)) if isinstance(leaf, Scalar) else snapshot(cx, leaf)

    defaults = [(arg.arg, map_leaves(keepable(cx, cx.evaluate(value)), frozen)) for arg, value in given if value]
    return Closure(node, cx.scope.home, cx.scope, tuple(defaults))


def is_callable(cx: Context, value: Value) -> bool:
    if isinstance(value, Record):
        return callable(cx.inputs.objects[value.probe])
    return isinstance(value, Closure | Method) or (isinstance(value, Known) and callable(value.value))


def call(
    cx: Context, function: Value, args: Sequence[Value], keywords: Keywords, dialect: Dialect | None = None
) -> Value:
    """A `dialect` is that of the decorator which the function has been taken out of."""
    if isinstance(function, Closure):
        return _call_helper(cx, function, args, keywords)
    if isinstance(function, Method):
        if function.function:
            return call(cx, function.function, [function.owner, *args], keywords)
        return library.call_method(cx, function, args, keywords)
    if not is_callable(cx, function):
        raise cx.error(f"{describe(function)} cannot be called")
    if isinstance(function, Known | Record) and (result := random.call(cx, function, args, keywords)) is not None:
        return result
    if isinstance(function, Record):
        if (result := library.call_numba(cx, cx.inputs.objects[function.probe], args, keywords)) is not None:
            return result
        with reading_inputs(cx):
            if cx.numba and function.cls.__name__ == "DUFunc" and not keywords:
                return numba_helpers.call_vectorized(cx, function, args)
            return call(cx, *_unwrap(cx, function, args, keywords), numba_helpers.dialect_of(cx, function))
    assert isinstance(function, Known)
    target = function.value
    if is_checking_wrapper(target):
        probe = function.probe
        inner = Known(target.__wrapped__) if probe is None else cx.inputs.attribute(probe, "__wrapped__")
        return call(cx, inner, args, keywords)
    if (result := library.call(cx, target, args, keywords)) is not None:
        return result
    if isinstance(target, type) and issubclass(target, tuple) and hasattr(target, "_fields"):
        return named_tuples.construct(cx, function, args, keywords)
    if named_tuples.is_generated(target):
        return named_tuples.from_fields(cx, function, args, keywords)
    wraparound, probe = cx.scope.home.wraparound or cx.getters > 0, function.probe
    dialect, fuses = dialect or (cx.numba and cx.numba.inherited), cx.scope.home.fuses
    if is_kernel(target):
        if recipe_of(target).gradients:
            raise cx.error("a kernel cannot call a gradient", "Call it from Python, and pass its result in.")
        recipe = recipe_of(target)
        wraparound, dialect, fuses = recipe.options.wraparound, recipe.dialect, recipe.options.fuses
        function = cx.inputs.attribute(cx.inputs.position_of(function), "__wrapped__")
        assert isinstance(function, Known)
        target, probe = function.value, function.probe
    elif not isinstance(target, FunctionType) or package_of(target) in _UNREAD:
        raise library.unsupported(cx, target)
    elif is_library_file(target.__code__.co_filename):
        wraparound, dialect, fuses = False, None, False
    elif instead := numba_helpers.implementation(cx, target, args, keywords):
        return call(cx, instead, args, keywords)
    with _blaming_the_call(cx, target):
        source = source_of(target, cx.span)
        helper = Closure(source.definition, Home(target, probe, source, wraparound, dialect, fuses), None)
        return _call_helper(cx, helper, args, keywords)


@contextmanager
def _blaming_the_call(cx: Context, function: FunctionType) -> Iterator[None]:
    """What goes wrong in another package's code is shown at the user's line, which is the one that can be changed."""
    package = function.__globals__.get("__name__", "").partition(".")[0]
    if package == package_of(cx.scope.home.function) or not (package == "hybrid" or is_installed(function)):
        yield
        return
    span, warned = cx.span, len(cx.warnings)
    try:
        yield
    except CompileError as error:
        if (
            error.span is not span and error.span and error.span.file == span.file
        ):  # in a function that the user gave it
            raise
        if package == "hybrid":
            raise cx.error(error.message, *error.notes) from None
        notes = f"In its code, {error.message}.", *library.unsupported(cx, function).notes
        raise cx.error(f"`{public_name(function)}` cannot be called in a kernel", *notes) from None
    for key in list(cx.warnings)[warned:]:
        if cx.warnings[key][1].file != span.file:
            cx.warn(cx.warnings.pop(key)[0])


def _unwrap(
    cx: Context, function: Record, args: Sequence[Value], keywords: Keywords
) -> tuple[Value, Sequence[Value], Keywords]:
    """What calling an object comes down to."""
    attribute = functools.partial(cx.inputs.attribute, function.probe)
    instance = cx.inputs.objects[function.probe]
    if function.cls is MethodType:
        if kind := numba_kind(instance.__self__):
            raise cx.error(
                f"`{instance.__name__}` is a method of {kind}, which cannot be called in a kernel",
                "Pass the fields to a plain or an @njit function.",
            )
        if package_of(instance) in _UNREAD:
            raise library.unsupported(cx, instance)
        return attribute("__func__"), [attribute("__self__"), *args], keywords
    if function.cls is functools.partial:
        leading = attribute("args")
        if isinstance(leading, Group):
            return attribute("func"), [*leading.items, *args], cx.inputs.keywords(function.probe, "keywords") | keywords
    if package_of(function.cls) == "numba":
        if hasattr(instance, "py_func") and not numba_kind(instance):
            return attribute("py_func"), args, keywords
    elif isinstance(instance.__call__, MethodType):
        return attribute("__call__"), args, keywords
    raise library.unsupported(cx, instance)


# Helpers


@lru_cache(maxsize=1024)
def _analyse(definition: Definition) -> tuple[list[ast.stmt], Names, Liveness]:
    """The body, the names that it binds, and their liveness."""
    if isinstance(definition, ast.Lambda):
        body: list[ast.stmt] = [ast.copy_location(ast.Return(definition.body), definition.body)]
    else:
        body = with_lists_rebound(definition.body, {each.arg for each in liveness.parameters(definition.args)})
    return body, liveness.bound_names(*body), Liveness(body)


def new_scope(function: Closure, caller: Span | None) -> Scope:
    definition = function.definition
    body, assigned, live = _analyse(definition)
    names = assigned | {parameter.arg for parameter in liveness.parameters(definition.args)}
    return Scope(getattr(definition, "name", "<lambda>"), function.home, caller, function.parent, names, body, live)


def receive(cx: Context, definition: Definition, name: str, value: Value) -> None:
    """Gives a parameter its first value."""
    variable = value.expr if isinstance(value, Scalar) else value.array if isinstance(value, Stored) else None
    if isinstance(variable, n.Var | n.Array) and variable not in cx.scope.owners:
        cx.scope.adopt(name, (), variable)
    if isinstance(value, Group) and name not in _analyse(definition)[1]:
        cx.scope.variables[name] = Binding(value)
    else:
        bind(cx, name, value)


_first_yield = lru_cache(maxsize=1024)(lambda definition: liveness.first_yield(_analyse(definition)[0]))


def _vet(cx: Context, definition: Definition) -> None:
    """Refuses a function if calling it is not the same as running its body."""
    if definition.args.kwarg:
        with cx.at(definition.args.kwarg):
            raise cx.error("a `**` parameter is not supported", "Name each parameter.")
    if node := _first_yield(definition):
        with cx.at(node):
            raise cx.error(
                f"`yield` is not supported: it makes `{cx.scope.function}` a generator, even where it is not reached",
                "Store the values in an array and return that.",
            )
    if cx.scope.parent is None and is_numba_stub(cx.scope.home.function, definition):
        raise cx.error(
            f"`{cx.scope.function}` is a stub whose code lives in Numba's `@overload`, which a kernel cannot use",
            "Move the implementation into its body. It can test ranks and dtypes with `if`.",
        )


def receive_all(cx: Context, definition: Definition, given: dict[str, Value]) -> None:
    forms: Sequence[Form | None] = [None] * len(given)
    if cx.numba and cx.numba.signatures and not cx.scope.parent:
        cx.scope.result_form, forms = signatures.best(cx, cx.scope.function, cx.numba.signatures, [*given.values()])
    for (name, value), form in zip(given.items(), forms, strict=True):
        receive(cx, definition, name, signatures.converted(cx, value, form))


def run_body(
    cx: Context, definition: Definition, least: Value = ABSENT, finish: Callable[[Value], Value] | None = None
) -> tuple[n.Block, Value | None]:
    """Translates the body into the current block. Gives that, complete, and the result if there can be one.

    The result is at least as general as `least`. What is returned is what `finish` makes of it.
    """
    scope = cx.scope
    _vet(cx, definition)
    with suppress(Unreachable):
        body = scope.body
        cx.execute(body)
        scope.returns.append(Edge([], scope.variables, NONE))
        with cx.at(body[-1]):
            cx.emit(Jump(scope.returns[-1]))
    scope.finished = True
    if not scope.returns:
        return tuple(cx.block), None
    values = [*(edge.value for edge in scope.returns), least]
    joined = join(cx, values, temporaries("result"), frozenset(scope.return_origins))
    result = joined = usable(cx, joined, f"the result of `{scope.function}`")
    for edge in scope.returns:
        with cx.into(edge.block):
            given = iter([_returned(cx, *pair) for pair in paired(joined, edge.value)])
            own = map_leaves(joined, partial(_with_next, given))
            own = finish(own) if finish else own
            result = own if finish else result
            cx.emit(n.Return(tuple(operands_of(own))))
    block = resolve_jumps(cx.block, scope.returns)
    return block[:-1] if block[-1] == n.Return() else block, result


def _with_next(parts: Iterator[n.Expr | n.Array], leaf: Value) -> Value:
    part: Any = next(parts) if isinstance(leaf, Scalar | Stored) else None
    if isinstance(leaf, Stored):
        return replace(leaf, array=part)
    return replace(leaf, expr=part) if isinstance(leaf, Scalar) else leaf


def _returned(cx: Context, result: Scalar | Stored, given: Value) -> n.Expr | n.Array:
    if given == ABSENT:
        return operands_of(recursion.conformed(cx, result, given))[0]
    if isinstance(result, Scalar):
        return scalars.convert(cx, scalars.as_number(cx, given), result.expr.type, strict=True)
    assert isinstance(given, Stored)
    if given.array.type == result.array.type:
        return given.array
    loosened = replace(result.array)
    cx.emit(build.alias(loosened, given.array))
    return loosened


def _call_helper(cx: Context, function: Closure, args: Sequence[Value], keywords: Keywords) -> Value:
    definition = function.definition
    called = getattr(definition, "name", "<lambda>")
    given = {name: keepable(cx, value) for name, value in _match(cx, function, called, args, keywords).items()}
    whole = pack(*given.values())
    instance = definition, function.home.function, function.parent, recursion.outline(whole)
    for frame in cx.helpers:
        if frame.instance == instance:
            return recursion.call_itself(cx, frame, whole)
    if len(cx.helpers) >= limits.HELPER_DEPTH:
        raise cx.error(
            f"`{called}` is more than {limits.HELPER_DEPTH} calls deep",
            "A function that calls itself must do so with arguments of the same kinds.",
        )
    cx.helpers.append(frame := recursion.Frame(instance, called, whole))
    try:
        kind = definition, *map(describe, given.values())
        return cx.budget.repeat(kind, lambda: _settled_call(cx, function, frame, given))
    finally:
        cx.helpers.pop()


def _settled_call(cx: Context, function: Closure, frame: recursion.Frame, given: dict[str, Value]) -> Value:
    whole = frame.given
    while True:
        try:
            with cx.tentatively():
                frame.itself = None
                if frame.given is not whole:
                    args = recursion.conformed(cx, frame.given, whole)
                    given = dict(zip(given, iteration.items_of(cx, args), strict=True))
                return _emit_call(cx, function.definition, new_scope(function, cx.span), frame, given)
        except recursion.Widened as widened:
            if widened.frame is not frame:
                raise


def _emit_call(cx: Context, definition: Definition, scope: Scope, frame: recursion.Frame, given: Keywords) -> Value:
    conditional = cx.scope.may_have_left()
    with (
        cx.following((cx.node.lineno, cx.node.col_offset)),
        cx.at(definition, scope),
        cx.into(conditional=conditional),
    ):
        inside = {name: placed(value, functools.partial(scope.slot, name)) for name, value in given.items()}
        params = [part for part in operands_of(pack(*inside.values())) if isinstance(part, n.Var | n.Array)]
        receive_all(cx, definition, inside)
        body, result = run_body(cx, definition, frame.result)
        span = cx.span
    if frame.itself and result is not None:
        wider = recursion.covering(cx, f"the result of `{frame.name}`", result)
        if wider != frame.result:
            frame.result = wider
            raise recursion.Widened(frame)
    results = [part for part in operands_of(result or NONE) if isinstance(part, n.Var | n.Array)]
    if body:
        captured, inner, body = _capture(params, body)
        callee = n.Function(scope.function, (*params, *inner), body, tuple(each.type for each in results), span)
        callee = without_recursion(callee, frame.itself) if frame.itself else callee
        cx.emit(n.Call(callee, (*operands_of(pack(*given.values())), *captured), tuple(results)))
    else:
        settle(cx, pack(*given.values()))
    if result is None:
        cx.fail(AssertionError, f"`{scope.function}` cannot return")
    return result


def _capture(
    params: list[n.Var | n.Array], body: n.Block
) -> tuple[list[n.Var | n.Array], list[n.Var | n.Array], n.Block]:
    """The outer variables that a body reads, the parameters that they become, and the body in terms of those."""
    own = traverse.bound_in(body) | dict.fromkeys(params)
    captured = [variable for variable in traverse.read_in(body) if variable not in own]
    taken = {variable.name for variable in own if not variable.temporary}
    renamed = {}
    for variable in captured:
        if variable.name in taken and not variable.temporary:
            renamed[variable] = replace(variable, temporary=True)
        taken.add(variable.name)
    return captured, [renamed.get(variable, variable) for variable in captured], traverse.substitute(body, renamed)


def _match(cx: Context, function: Closure, name: str, args: Sequence[Value], keywords: Keywords) -> dict[str, Value]:
    """A value for each parameter."""
    arguments = function.definition.args
    positional = [parameter.arg for parameter in (*arguments.posonlyargs, *arguments.args)]
    values = dict(zip(positional, args, strict=False))
    if arguments.vararg:
        values[arguments.vararg.arg] = pack(*args[len(positional) :])
    elif len(args) > len(positional):
        count = len(positional)
        raise cx.error(f"`{name}` takes {count} positional argument{'s' * (count != 1)}, but is given {len(args)}")
    for keyword, value in keywords.items():
        if keyword not in [parameter.arg for parameter in (*arguments.args, *arguments.kwonlyargs)]:
            raise cx.error(f"`{name}` has no parameter `{keyword}`")
        if keyword in values:
            raise cx.error(f"`{name}` is given `{keyword}` twice")
        values[keyword] = value
    order = [parameter.arg for parameter in liveness.parameters(arguments)]
    if any(parameter not in values for parameter in order):
        values = _defaults(cx, function, positional) | values
    for parameter in order:
        if parameter not in values:
            raise cx.error(f"`{name}` is not given its argument `{parameter}`")
    return {parameter: values[parameter] for parameter in order}


def _defaults(cx: Context, function: Closure, positional: list[str]) -> dict[str, Value]:
    probe = function.home.probe
    if function.parent is not None:
        return dict(function.defaults)
    if function.home.is_library:
        given = inspect.signature(function.home.function).parameters.values()
        return {each.name: constant(each.default) for each in given if each.default is not each.empty}
    if probe is None:
        probe = cx.inputs.position_of(Known(function.home.function))
    with reading_inputs(cx):
        trailing = cx.inputs.attribute(probe, "__defaults__")
        values = trailing.items if isinstance(trailing, Group) else ()
        return dict(zip(reversed(positional), reversed(values), strict=False)) | cx.inputs.keywords(
            probe, "__kwdefaults__"
        )
