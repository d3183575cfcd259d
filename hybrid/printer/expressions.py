"""IR expressions as source that has the same type, value and faults."""

from __future__ import annotations

import ast
from collections.abc import Mapping

from hybrid.emulator.naming import Variable
from hybrid.ir import nodes as n
from hybrid.ir.errors import InternalError
from hybrid.ir.intrinsics import INTRINSICS, Faults
from hybrid.ir.types import INT, ScalarType
from hybrid.printer.conversions import bare_operands, compared_operands, is_plain, unconverted
from hybrid.printer.vocabulary import Vocabulary, attribute, call, name, subscript

_BINARY: dict[str, type[ast.operator]] = {
    "add": ast.Add,
    "sub": ast.Sub,
    "mul": ast.Mult,
    "div": ast.Div,
    "floordiv": ast.FloorDiv,
    "mod": ast.Mod,
    "pow": ast.Pow,
    "and": ast.BitAnd,
    "or": ast.BitOr,
    "xor": ast.BitXor,
    "shl": ast.LShift,
    "shr": ast.RShift,
}
_UNARY: dict[str, type[ast.unaryop]] = {"neg": ast.USub, "invert": ast.Invert}
_COMPARE: dict[str, type[ast.cmpop]] = {
    "lt": ast.Lt,
    "le": ast.LtE,
    "gt": ast.Gt,
    "ge": ast.GtE,
    "eq": ast.Eq,
    "ne": ast.NotEq,
}
_KEEP_TYPE = ("abs", "min", "max", "fma", "popcount", "sigmoid")  # builtins and keywords


class Expressions:
    def __init__(self, vocabulary: Vocabulary, names: Mapping[Variable, str], wraparound: bool) -> None:
        self.words, self.names, self.wraparound = vocabulary, names, wraparound

    def value(self, expr: n.Expr | n.Array) -> ast.expr:
        match expr:
            case n.Var() | n.Array():
                return name(self.names[expr])
            case n.Const(value, type):
                return self.words.literal(type.python_class(value))
            case n.Op():
                text, weak = self.operation(expr)
                return text if weak == expr.type.weak else self._as(expr.type, text)
            case n.Cast():
                return self._cast(expr)
            case n.Select(condition, if_true, if_false):
                return ast.IfExp(self.truth(condition), self.value(if_true), self.value(if_false))
            case n.Load(array, indices, rules):
                items = [self.index(array, k, index, rules[k] if rules else None) for k, index in enumerate(indices)]
                return subscript(self.value(array), *items)
            case n.Extent(array) if array.type.item:
                return call(self.words["len"], self.value(array))
            case n.Extent(array, axis):
                return subscript(attribute(self.value(array), "shape"), ast.Constant(axis))
            case n.Disjoint(arrays):
                return call(name("disjoint"), *map(self.value, arrays))
            case n.Dense(array, ()):
                return attribute(self.value(array), "flags", "c_contiguous")
            case n.Dense(array, shape):
                return call(name("can_view"), self.value(array), *map(self.value, shape))
            case n.ThreadCount():
                return call(name("thread_count"))
        raise InternalError(f"cannot print {expr}")

    def truth(self, expr: n.Expr) -> ast.expr:
        """As `value`, but of any type with the right truth."""
        match expr:
            case n.Cast(value, type) if type.is_bool:
                return self.truth(value)
            case n.Const(value):
                return ast.Constant(bool(value))
            case n.Op("expected", (condition,)):
                return self.truth(condition)
            case n.Op("not", (condition,)):
                return ast.UnaryOp(ast.Not(), self.truth(condition))
            case n.Op(op_name) if INTRINSICS[op_name].tests:
                return self.operation(expr)[0]
            case n.Select(left, right, n.Const(False)):
                return _joined(ast.And, self.truth(left), self.truth(right))
            case n.Select(left, n.Const(True), right):
                return _joined(ast.Or, self.truth(left), self.truth(right))
        return self.value(expr)

    def integer(self, expr: n.Expr) -> ast.expr:
        """For a place that takes an integer of any type."""
        bare = unconverted(expr, strict=True)
        return self.value(bare if bare.type.is_integer else expr)

    def text(self, text: n.Text) -> ast.expr:
        if all(isinstance(part, str) for part in text):
            return ast.Constant("".join(map(str, text)))
        return ast.JoinedStr([ast.Constant(part) if isinstance(part, str) else self._field(part) for part in text])

    def _field(self, part: n.Formatted) -> ast.expr:
        spec = ast.JoinedStr([ast.Constant(part.spec)]) if part.spec else None
        return ast.FormattedValue(self.value(part.value), ord(part.conversion) if part.conversion else -1, spec)

    def index(self, array: n.Array, axis: int, index: n.Expr, rule: n.Negative | None) -> ast.expr:
        """Spelled so that a negative one means what `rule` says."""
        text = self.value(index)
        if self._follows(rule, index, text):
            return text
        if rule is n.Negative.RAISES:
            return self._as(INT, text)
        text = text if index.type == INT else self._as(INT, text)
        from_end = ast.BinOp(self.value(n.Extent(array, axis)), ast.Add(), text)
        return ast.IfExp(ast.Compare(text, [ast.GtE()], [ast.Constant(0)]), text, from_end)

    def slice_start(self, start: n.Expr, rule: n.Negative) -> ast.expr:
        text = self.integer(start)
        if self._follows(rule, start, text):
            return text
        text = self._as(INT, text)
        return text if rule is n.Negative.RAISES else ast.UnaryOp(ast.USub(), ast.UnaryOp(ast.USub(), text))

    def _follows(self, rule: n.Negative | None, index: n.Expr, text: ast.expr) -> bool:
        if rule is None or never_negative(index):
            return True
        return (rule is n.Negative.WRAPS) == (self.wraparound or _starts_with_minus(text))

    def _as(self, type: ScalarType, text: ast.expr) -> ast.expr:
        return call(self.words.scalar_class(type), text)

    def _cast(self, cast: n.Cast) -> ast.expr:
        if is_plain(cast):
            return self._as(cast.type, self.value(unconverted(cast)))
        # A Python int raises if it does not fit, and a NumPy one wraps.
        return self._as(cast.type, self._as(INT if cast.checked else ScalarType("int64"), self.value(cast.value)))

    def operation(self, op: n.Op) -> tuple[ast.expr, bool]:
        """The text, and whether it gives a Python number."""
        weak = op.args[0].type.weak
        if op.name in _COMPARE:
            left, right = operands = compared_operands(op)
            text = ast.Compare(self.value(left), [_COMPARE[op.name]()], [self.value(right)])
            return text, all(operand.type.weak for operand in operands)
        if op.name in _BINARY and not _would_raise_as_operator(op):
            left, right = bare_operands(op)
            return ast.BinOp(self.value(left), _BINARY[op.name](), self.value(right)), weak
        if op.name == "not":
            return self.truth(op), True
        args = [self.value(arg) for arg in op.args]
        if op.name in _UNARY:
            return ast.UnaryOp(_UNARY[op.name](), args[0]), weak
        if op.name == "expected":
            return args[0], weak
        if op.name in ("quotient", "remainder"):
            return ast.BinOp(args[0], ast.FloorDiv() if op.name == "quotient" else ast.Mod(), args[1]), weak
        if op.name == "in_range":
            return ast.Compare(ast.Constant(0), [ast.LtE(), ast.Lt()], args), weak
        if op.name in _KEEP_TYPE:
            return call(self.words[op.name], *args), weak
        spellings = {spelling.partition(".")[0]: spelling for spelling in INTRINSICS[op.name].spellings}
        same_faults = op.checked or INTRINSICS[op.name].faults is Faults.NEVER
        if "numpy" not in spellings or (weak and same_faults and "math" in spellings):
            return call(self.words[spellings["math"]], *args), True
        return call(self.words[spellings["numpy"].replace("numpy", "np")], *args), False


def never_negative(index: n.Expr) -> bool:
    return index.value >= 0 if isinstance(index, n.Const) else not index.type.is_signed


def _would_raise_as_operator(op: n.Op) -> bool:
    """Python floats raise where NumPy's give an infinity."""
    if op.checked or not (op.type.weak and op.type.is_float) or INTRINSICS[op.name].faults is Faults.NEVER:
        return False
    return op.name == "pow" or not (isinstance(op.args[1], n.Const) and op.args[1].value != 0)


def _starts_with_minus(text: ast.expr) -> bool:
    while isinstance(text, ast.BinOp | ast.IfExp):
        text = text.left if isinstance(text, ast.BinOp) else text.body
    return isinstance(text, ast.UnaryOp) and isinstance(text.op, ast.USub)


def _joined(kind: type[ast.boolop], *sides: ast.expr) -> ast.expr:
    nested = [s.values if isinstance(s, ast.BoolOp) and isinstance(s.op, kind) else [s] for s in sides]
    return ast.BoolOp(kind(), [value for values in nested for value in values])
