"""What both modes use to write the arithmetic of small changes."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from hybrid.ir import build as b
from hybrid.ir import nodes as n
from hybrid.ir.analysis.variables import Variable
from hybrid.ir.derive.slopes import carriers, change_type
from hybrid.ir.errors import Span
from hybrid.ir.traverse import map_parts
from hybrid.ir.types import ArrayType, Type


def like(name: str, type: Type, unit_stride: bool = True) -> Variable:
    if isinstance(type, ArrayType):
        return n.Array(name, ArrayType(type.element, type.rank, unit_stride or not type.rank), temporary=True)
    return b.temporary(name, type)


class Changes:
    """The tangent or the adjoint of each variable that is `active`."""

    def __init__(self, active: set[Variable], suffix: str) -> None:
        self.active, self._suffix = active, suffix
        self._vars: dict[n.Var, n.Var] = {}
        self.arrays: dict[n.Array, n.Array] = {}

    def reaches(self, expr: n.Expr) -> bool:
        return not self.active.isdisjoint(carriers(expr))

    def of_var(self, var: n.Var) -> n.Var:
        return self._vars.setdefault(var, b.temporary(f"{var.name}_{self._suffix}", change_type(var.type)))

    def of_array(self, array: n.Array) -> n.Array:
        type = replace(array.type, element=change_type(array.type.element))
        return self.arrays.setdefault(array, n.Array(f"{array.name}_{self._suffix}", type, temporary=True))

    def of_element(self, element: n.Load) -> n.Load:
        return n.Load(self.of_array(element.array), element.indices)

    def get(self, variable: Variable) -> Variable | None:
        if variable not in self.active:
            return None
        return self.of_var(variable) if isinstance(variable, n.Var) else self.of_array(variable)


class Steps:
    """The statements that one statement gives rise to. Values are named before anything is set."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self.block: list[n.Stmt] = []
        self.known: dict[n.Expr, n.Expr] = {}

    def add(self, stmt: n.Stmt) -> None:
        self.block.append(replace(stmt, span=self.span))

    def set(self, place: n.Var | n.Load, value: n.Expr) -> None:
        value = b.cast(value, place.type)
        self.add(n.Assign(place, value) if isinstance(place, n.Var) else n.Store(place, value))

    def copy(self, expr: n.Expr, name: str = "value") -> n.Var:
        self.set(var := b.temporary(name, expr.type), expr)
        return var

    def name(self, expr: n.Expr) -> n.Expr:
        if isinstance(expr, n.Var | n.Const):
            return expr
        if expr not in self.known:
            self.known[expr] = self.copy(self.shallow(expr))
        return self.known[expr]

    def shallow(self, expr: n.Expr) -> n.Expr:
        """The same operation, on variables."""

        def part(node: Any) -> Any:
            return map_parts(node, part) if isinstance(node, tuple) else self.name(node)

        return map_parts(expr, part) if isinstance(expr, n.Op | n.Cast | n.Select) else expr

    def result(self, change: n.Expr | n.Array | None, primal: n.Expr | n.Array) -> n.Expr | n.Array:
        """A copy of the change to `primal`, in the type of that. None stands for zero."""
        if not isinstance(primal, n.Array):
            assert not isinstance(change, n.Array)
            zero = b.constant(0, primal.type)  # which also takes the sign off `nothing`
            return b.op("add", b.cast(change, primal.type), zero) if change else zero
        result = b.scratch(primal.name, primal.type.element, primal.type.rank)
        self.add(n.Allocate(result, b.shape(primal), zeroed=change is None))
        if isinstance(change, n.Array):
            self.add(b.copy(result, change, b.shape(primal), self.span))
        return result
