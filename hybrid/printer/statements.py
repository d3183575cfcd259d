"""IR statements as source."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping, Sequence

from hybrid.ir import build
from hybrid.ir import nodes as n
from hybrid.ir.errors import InternalError
from hybrid.ir.traverse import find
from hybrid.ir.types import BFLOAT16, ArrayType
from hybrid.printer.conversions import unconverted
from hybrid.printer.expressions import Expressions
from hybrid.printer.vocabulary import assign, attribute, call, name, subscript


class Statements:
    """For the IR that the front end writes."""

    def __init__(
        self,
        expressions: Expressions,
        helpers: Mapping[int, str],
        result: Callable[[Sequence[ast.expr]], ast.expr | None],
    ) -> None:
        """`helpers` names functions by their `id`. `result` makes what is returned from a `Return`'s values."""
        self.expressions, self.helpers, self.result = expressions, helpers, result
        self.words, self.value, self.truth = expressions.words, expressions.value, expressions.truth

    def lines(self, block: n.Block) -> list[ast.stmt]:
        return [line for stmt in block for line in self.statement(stmt)]

    def block(self, block: n.Block) -> list[ast.stmt]:
        return self.lines(block) or [ast.Pass()]

    def statement(self, stmt: n.Stmt) -> list[ast.stmt]:
        value = self.value
        match stmt:
            case n.Assign(var, source):
                return _update(value(var), value(source))
            case n.Store(target, source):
                bare = unconverted(source, strict=target.type.is_signed)
                return _update(value(target), value(bare), even_to_itself=True)
            case n.Allocate(array, shape) if array.type.item:
                return [assign(value(array), self._shelf(array.type.item, self.expressions.integer(shape[0])))]
            case n.Put(shelf, index, array):
                return [assign(subscript(value(shelf), value(index)), value(array))]
            case n.Take(array, shelf, index):
                return [assign(value(array), subscript(value(shelf), value(index)))]
            case n.Allocate(array, shape, zeroed):
                extents, element = (
                    self.words.sequence(tuple, [*map(self.expressions.integer, shape)]),
                    array.type.element,
                )
                if zeroed:
                    dtype = self.words.scalar_class(element) if element == BFLOAT16 else ast.Constant(element.name)
                    return [assign(value(array), call(self.words["output_tensor"], extents, dtype))]
                return [assign(value(array), call(self.words["np.empty"], extents, self.words.scalar_class(element)))]
            case n.Subscript(array):
                return [assign(value(array), self._subscript(stmt))]
            case n.View(array):
                return _update(value(array), self.view(stmt))
            case n.If():
                return self.branch(stmt)
            case n.For(var, body=body):
                return [ast.For(value(var), self.iterations(stmt), self.block(body), [])]
            case n.While(condition, body):
                return [ast.While(self.truth(condition), self.block(body), [])]
            case n.Break():
                return [ast.Break()]
            case n.Continue():
                return [ast.Continue()]
            case n.Return(values):
                return [ast.Return(self.result([*map(value, values)]))]
            case n.Call(function, args, results):
                text = call(name(self.helpers[id(function)]), *map(value, args))
                targets = packed([*map(value, results)])
                return [assign(targets, text) if targets else ast.Expr(text)]
            case n.Raise(fault) | n.Check(build.FALSE, fault):
                return [self._raise(fault)]
            case n.Check():
                return [self.check(stmt)]
            case n.Print(text):
                return [ast.Expr(self._print(text))]
            case n.Breakpoint():
                return [ast.Expr(call(self.words["breakpoint"]))]
        raise InternalError(f"cannot print {stmt}")

    def branch(self, branch: n.If) -> list[ast.stmt]:
        if find(branch.condition, n.Disjoint):  # the other side is only a shortcut
            return self.lines(branch.otherwise)
        match branch:
            case n.If(n.Dense(base, (), True), (n.View(array),)):
                return [assign(self.value(array), call(self.words["np.ascontiguousarray"], self.value(base)))]
            case n.If(n.Dense(only_saves_a_copy=True)):  # `reshape` copies if it must
                return self.lines(branch.then)
        return [ast.If(self.truth(branch.condition), self.block(branch.then), self.lines(branch.otherwise))]

    def _shelf(self, item: ArrayType, length: ast.expr) -> ast.expr:
        """A list, whose first items give it its type."""
        if item.item:
            blank = self._shelf(item.item, ast.Constant(0))
        else:
            blank = call(
                self.words["np.empty"], self.words.literal((0,) * item.rank), self.words.scalar_class(item.element)
            )
        return ast.BinOp(ast.List([blank], ast.Load()), ast.Mult(), length)

    def bounds(self, loop: n.For) -> list[ast.expr]:
        bounds = [loop.start, loop.stop, loop.step]
        if loop.step == build.ONE:
            bounds = bounds[1:2] if loop.start == build.ZERO else bounds[:2]
        return [self.expressions.integer(bound) for bound in bounds]

    def iterations(self, loop: n.For) -> ast.expr:
        return call(self.words[loop.request or "range"], *self.bounds(loop))

    def check(self, check: n.Check) -> ast.stmt:
        condition, fault = check.condition, check.fault
        if fault.error is AssertionError:
            return ast.Assert(self.truth(condition), self.expressions.text(fault.message) if fault.message else None)
        return ast.If(self.truth(build.negate(condition)), [self._raise(fault)], [])

    def view(self, view: n.View) -> ast.expr:
        if view.remap == "dtype":
            return call(attribute(self.value(view.base), "view"), self.words.scalar_class(view.array.type.element))
        order = [axis.along for axis in view.axes if axis.along is not None]
        whole = [(build.ZERO, n.Axis(k, n.Extent(view.base, k), build.ONE)) for k in order]
        if view.remap:
            return call(attribute(self.value(view.base), "reshape"), self._shape(view))
        if (
            len(order) < len(view.axes)
            or view.read_only
            or whole != [(view.origin[k], axis) for k, axis in zip(order, view.axes, strict=True)]
        ):
            return self.partial_view(view)
        text = self.value(view.base)
        if len(order) < len(view.origin):
            items = [ast.Slice() if k in order else self.value(start) for k, start in enumerate(view.origin)]
            text = subscript(text, *items, *([] if order else [ast.Constant(...)]))
        if order == sorted(order):
            return text
        if order == sorted(order, reverse=True):
            return ast.Attribute(text, "T", ast.Load())
        return call(
            ast.Attribute(text, "transpose", ast.Load()), *(ast.Constant(sorted(order).index(k)) for k in order)
        )

    def partial_view(self, view: n.View) -> ast.expr:
        """The front end makes only these."""
        base = self.value(view.base)
        if not view.read_only:
            return call(attribute(base, "reshape"), self._shape(view))
        if len(view.axes) == len(view.origin):
            return call(self.words["np.broadcast_to"], base, self._shape(view))
        has_pairs = view.axes[-1].along not in [axis.along for axis in view.axes[:-1]]  # of complex numbers
        window = view.axes[-2 if has_pairs else -1]
        slide = self.words["np.lib.stride_tricks.sliding_window_view"]
        windows = call(slide, base, self.expressions.integer(window.extent), ast.Constant(window.along))
        return call(attribute(windows, "swapaxes"), ast.Constant(-2), ast.Constant(-1)) if has_pairs else windows

    def _shape(self, view: n.View) -> ast.expr:
        return self.words.sequence(tuple, [self.expressions.integer(axis.extent) for axis in view.axes])

    def _subscript(self, stmt: n.Subscript) -> ast.expr:
        spell = self.expressions
        items: list[ast.expr] = []
        for position, item in enumerate(stmt.items):
            if isinstance(item, n.Index):
                axis = sum(earlier is not None for earlier in stmt.items[:position])
                items.append(spell.index(stmt.base, axis, item.value, item.rule))
            elif isinstance(item, n.Slice):
                start = spell.slice_start(item.start, item.rule) if item.start else None
                stop, step = (spell.integer(part) if part else None for part in (item.stop, item.step))
                items.append(ast.Slice(start, stop, step))
            else:
                items.append(ast.Constant(None))
        if stmt.array.type.rank == 0:  # a view, and not the element
            items.append(ast.Constant(...))
        return subscript(self.value(stmt.base), *items)

    def _raise(self, fault: n.Fault) -> ast.stmt:
        message = [self.expressions.text(fault.message)] if fault.message else []
        return ast.Raise(call(self.words.class_of(fault.error), *message), None)

    def _print(self, text: n.Text) -> ast.expr:
        if text and isinstance(last := text[-1], str) and last.endswith("\n"):
            return call(self.words["print"], self.expressions.text((*text[:-1], last[:-1])))
        return call(self.words["print"], self.expressions.text(text), end=ast.Constant(""))


class OptimizedStatements(Statements):
    """For IR after passes, with made-up functions for what the language cannot say."""

    def statement(self, stmt: n.Stmt) -> list[ast.stmt]:
        if isinstance(stmt, n.Prefetch):
            return [ast.Expr(call(name("prefetch"), self.value(n.Load(stmt.array, stmt.indices))))]
        if isinstance(stmt, n.Tally):
            return [ast.Expr(call(name("tally"), ast.Constant(stmt.label)))]
        if isinstance(stmt, n.Pick):
            chosen = ast.Tuple([self.value(stmt.way), self.value(stmt.count)])
            return [assign(chosen, call(name("quickest"), self.value(stmt.ways), self.value(stmt.remaining)))]
        return super().statement(stmt)

    def branch(self, branch: n.If) -> list[ast.stmt]:
        return [ast.If(self.truth(branch.condition), self.block(branch.then), self.lines(branch.otherwise))]

    def iterations(self, loop: n.For) -> ast.expr:
        notes = {"lanes": loop.lanes, "jam": loop.jam}
        keywords: dict[str, ast.expr] = {key: ast.Constant(value) for key, value in notes.items() if value > 1}
        keyword = "parallel" if loop.threaded else "vectorize" if loop.lanes > 1 else "range"
        return call(name(keyword), *self.bounds(loop), **keywords)

    def check(self, check: n.Check) -> ast.stmt:
        return ast.Expr(call(name("check"), self.truth(check.condition), name(check.fault.error.__name__)))

    def partial_view(self, view: n.View) -> ast.expr:
        def axis(axis: n.Axis) -> ast.expr:
            return call(name("axis"), ast.Constant(axis.along), self.value(axis.extent), step=self.value(axis.step))

        return call(name("view"), self.value(n.Load(view.base, view.origin)), *map(axis, view.axes))


def packed(values: Sequence[ast.expr]) -> ast.expr | None:
    return None if not values else values[0] if len(values) == 1 else ast.Tuple(list(values), ast.Load())


def _update(target: ast.expr, value: ast.expr, even_to_itself: bool = False) -> list[ast.stmt]:
    spelled = ast.dump(target)
    if isinstance(value, ast.BinOp) and ast.dump(value.left) == spelled:
        assert isinstance(target, ast.Name | ast.Subscript)
        return [ast.AugAssign(target, value.op, value.right)]
    return [assign(target, value)] if even_to_itself or ast.dump(value) != spelled else []
