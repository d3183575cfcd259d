"""What each kind of statement does, stated once. Passes ask here, and name a kind only to rewrite it.

Expressions have no effect once their checks are exposed. Until then, a checked one may raise in any statement.
"""

from __future__ import annotations

from collections.abc import Iterable
from enum import Flag, auto
from typing import NamedTuple, assert_never, cast

from hybrid.ir import nodes as n
from hybrid.ir.errors import InternalError
from hybrid.ir.traverse import blocks, bound_in, find, operands, remembered, statements, variables


class Effect(Flag):
    """What a statement may do besides set its variables."""

    NONE = 0
    WRITE = auto()  # to an array
    ALLOCATE = auto()  # its array is new memory
    REBIND = auto()  # its array is memory that another variable has too
    SHELVE = auto()  # it puts an array on a shelf, or takes one
    PRINT = auto()
    FAULT = auto()
    STALL = auto()  # never end
    BREAK = auto()
    CONTINUE = auto()
    RETURN = auto()
    HINT = auto()  # for the processor or for people: no result depends on it


JUMP = Effect.BREAK | Effect.CONTINUE  # goes no further than the innermost loop
LEAVE = JUMP | Effect.RETURN
OBSERVABLE = Effect.WRITE | Effect.PRINT | Effect.FAULT | Effect.RETURN


class Effects(NamedTuple):
    """Of a statement itself, without its blocks. It reads the variables in its `operands`, and sets `bound_by`."""

    does: Effect = Effect.NONE
    writes: tuple[n.Load | n.Array, ...] = ()  # each element or, if that is not known, its array
    shares: tuple[n.Array, ...] = ()  # the arrays whose memory it hands to another variable, or to the caller
    ends: bool = False  # control never reaches the next statement


_NOTHING = Effects()


@remembered
def effects(stmt: n.Stmt) -> Effects:
    match known := cast(n.Statement, stmt):
        case n.Assign() | n.For() | n.If():
            return _NOTHING
        case n.Store():
            return Effects(Effect.WRITE, writes=(known.target,))
        case n.Check():
            return Effects(Effect.FAULT)
        case n.Raise():
            return Effects(Effect.FAULT, ends=True)
        case n.While():
            return Effects(Effect.STALL)
        case n.Allocate():
            return Effects(Effect.ALLOCATE if known.limit else Effect.ALLOCATE | Effect.FAULT)
        case n.Reserve():
            return Effects(Effect.WRITE | Effect.FAULT, writes=(known.array,))
        case n.View():
            return Effects(Effect.REBIND, shares=(known.base,))
        case n.Subscript():
            return Effects(Effect.REBIND | Effect.FAULT, shares=(known.base,))
        case n.Put():
            return Effects(Effect.REBIND | Effect.SHELVE, shares=(known.array,))
        case n.Take():
            return Effects(Effect.REBIND | Effect.SHELVE, shares=(known.shelf,))
        case n.Break():
            return Effects(Effect.BREAK, ends=True)
        case n.Continue():
            return Effects(Effect.CONTINUE, ends=True)
        case n.Return():
            return Effects(Effect.RETURN, shares=_arrays(known.values), ends=True)
        case n.Call():  # the worst that a helper could do; `aliases` looks inside
            return Effects(~LEAVE, writes=_arrays(known.args), shares=_arrays(known.args))
        case n.Print():
            whole = _arrays(tuple(part.value for part in known.text if isinstance(part, n.Formatted)))
            return Effects(Effect.PRINT | Effect.REBIND if whole else Effect.PRINT, shares=whole)
        case n.Breakpoint() | n.Prefetch() | n.Tally() | n.Pick():
            return Effects(Effect.HINT)
        case n.Placeholder():
            raise InternalError(f"the effects of a {type(stmt).__name__} are not known")
        case _:
            assert_never(known)


def _arrays(values: tuple[n.Expr | n.Array, ...]) -> tuple[n.Array, ...]:
    return tuple(value for value in values if isinstance(value, n.Array))


@remembered
def _outward(stmt: n.Stmt) -> int:
    """Its effects on the code around it, as bits, which are much quicker than flags."""
    inner = 0
    for block in blocks(stmt):
        for each in block:
            inner |= _outward(each)
    return effects(stmt).does.value | (inner & ~JUMP.value if isinstance(stmt, n.For | n.While) else inner)


def first_with(block: Iterable[n.Stmt], effect: Effect) -> n.Stmt | None:
    """A statement through which `block` has one of these effects on the code around it."""
    stmt = next((stmt for stmt in block if may((stmt,), effect)), None)
    if stmt is None or effects(stmt).does & effect:
        return stmt
    wanted = effect & ~JUMP if isinstance(stmt, n.For | n.While) else effect
    return first_with([each for inner in blocks(stmt) for each in inner], wanted)


def may(block: Iterable[n.Stmt], effect: Effect) -> bool:
    return any(map(effect._value_.__and__, map(_outward, block)))


def having(block: Iterable[n.Stmt], effect: Effect) -> list[n.Stmt]:
    """The statements at any depth that have one of these effects, even if only on a loop inside the block."""
    return [stmt for stmt in statements(block) if effects(stmt).does._value_ & effect._value_]


def never_ends(block: n.Block) -> bool:
    """Whether control cannot run off the end of `block`."""
    return any(effects(stmt).ends or (isinstance(stmt, n.If) and all(map(never_ends, blocks(stmt)))) for stmt in block)


def written_arrays(block: Iterable[n.Stmt]) -> set[n.Array]:
    return {p.array if isinstance(p, n.Load) else p for stmt in statements(block) for p in effects(stmt).writes}


def written_by(stmt: n.Stmt) -> tuple[n.Load, ...]:
    """The elements that this statement itself writes."""
    places = effects(stmt).writes
    for place in places:
        if isinstance(place, n.Array):
            raise InternalError(f"which elements a {type(stmt).__name__} writes is not known")
    return cast(tuple[n.Load, ...], places)


def written_elements(block: Iterable[n.Stmt]) -> list[n.Load]:
    return [element for stmt in statements(block) for element in written_by(stmt)]


def read_by(stmt: n.Stmt) -> list[n.Load]:
    """The elements that this statement itself reads."""
    elements = find(operands(stmt), n.Load)
    for written in written_by(stmt):
        elements.remove(written)
    return elements


def is_steady(root: object, throughout: n.Block) -> bool:
    """Whether these expressions have the same values everywhere in the block, and may be evaluated before it."""
    return not find(root, n.Load) and bound_in(throughout).keys().isdisjoint(variables(root))
