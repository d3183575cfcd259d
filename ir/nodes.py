"""The IR: immutable, typed and structured.

Expressions have no effect but one: those marked as *checked* may raise. The front end writes checked
forms, which read like the source. `passes.expose_checks` turns every possible fault into a `Check`
statement; after it, expressions are pure and total, and may be moved or dropped.

Nodes with parts have no `__slots__`, since `traverse.remembered` keeps answers on them.

Variables are mutable, have function scope, and are compared by identity. `verify` checks the rules stated here.
"""

from __future__ import annotations

from dataclasses import field
from enum import Enum
from typing import Literal

from hybrid.ir import Deep, record
from hybrid.ir.errors import NOWHERE, Span
from hybrid.ir.types import BOOL, INT, ArrayType, ScalarType, Type

# Variables


@record(eq=False, slots=True)
class Var:
    """A scalar variable. `name` is the user's, or a hint if it is `temporary`; names need not be unique."""

    name: str
    type: ScalarType
    temporary: bool = False


@record(eq=False, slots=True)
class Array:
    """An array variable: a parameter, or bound by `Allocate`, `Subscript`, `View`, `Take` or `Call`, maybe often."""

    name: str
    type: ArrayType
    temporary: bool = False


# Expressions


@record(eq=False, slots=True)
class Const:
    """`value` is a Python number that `type` holds exactly."""

    value: bool | int | float
    type: ScalarType

    def __eq__(self, other: object) -> bool:
        # By repr, so that 0.0 and -0.0 differ and NaN equals itself.
        return isinstance(other, Const) and repr(self.value) == repr(other.value) and self.type == other.type

    def __hash__(self) -> int:
        return hash(repr(self.value))


@record
class Op(Deep):
    """An entry of `intrinsics.INTRINSICS`, applied to operands that already have the types it works in."""

    name: str
    args: tuple[Expr, ...]
    type: ScalarType
    checked: bool = False  # raises as the intrinsic's `faults` say
    span: Span = field(default=NOWHERE, compare=False, repr=False)


@record
class Cast(Deep):
    """To bool: nonzero. To a float: rounds once. To an integer: a float is truncated, an integer wraps.

    If `checked`, a value that the integer type cannot hold raises OverflowError, and NaN ValueError.
    If not, such a float gives an arbitrary integer.
    """

    value: Expr
    type: ScalarType
    checked: bool = False
    span: Span = field(default=NOWHERE, compare=False, repr=False)


@record
class Select(Deep):
    """Evaluates only the chosen side, so it also spells `and` and `or`."""

    condition: Expr
    if_true: Expr
    if_false: Expr

    @property
    def type(self) -> ScalarType:
        return self.if_true.type


class Negative(Enum):
    """What a checked index means when it turns out negative."""

    RAISES = "raises"
    WRAPS = "counts from the end"


@record
class Load(Deep):
    """With one of `rules` per axis, indices are checked and may be of any integer type.

    With none, they are INT and known to be in range.
    """

    array: Array
    indices: tuple[Expr, ...]
    rules: tuple[Negative, ...] = ()
    span: Span = field(default=NOWHERE, compare=False, repr=False)

    @property
    def type(self) -> ScalarType:
        return self.array.type.element


@record
class Extent:
    array: Array
    axis: int

    @property
    def type(self) -> ScalarType:
        return INT


@record
class Disjoint:
    """No `leading` array shares memory with one after it or, given one, no two of its elements do.

    May be false when unsure.
    """

    arrays: tuple[Array, ...]
    leading: int = 1

    @property
    def type(self) -> ScalarType:
        return BOOL


@record
class Dense:
    """The array lies in C order with no gaps or, given a `shape` of its size, a view of it can have that shape."""

    array: Array
    shape: tuple[Expr, ...] = ()
    only_saves_a_copy: bool = False  # it is the condition of an `If` that binds one array, to a view or else to a copy

    @property
    def type(self) -> ScalarType:
        return BOOL


@record
class ThreadCount:
    """How many threads this call may use. Only the scheduler asks."""

    @property
    def type(self) -> ScalarType:
        return INT


Expr = Var | Const | Op | Cast | Select | Load | Extent | Disjoint | Dense | ThreadCount

# Parts of statements


@record
class Formatted:
    """`f"{value!conversion:spec}"`, of a number as an instance of its `python_class` or, in a `Print`, of an array."""

    value: Expr | Array
    spec: str = ""
    conversion: Literal["", "s", "r", "a"] = ""


Text = tuple[str | Formatted, ...]


@record
class Fault:
    """Raises `error(message)`, or `error()` if the message has no parts."""

    error: type[BaseException]
    message: Text
    if_negative: str = ""  # added to the message if its first value is negative


@record
class Index:
    value: Expr
    rule: Negative


@record
class Slice:
    """Python's slice, of INT parts, except that a negative start follows `rule`."""

    start: Expr | None = None
    stop: Expr | None = None
    step: Expr | None = None
    rule: Negative = Negative.RAISES


@record
class Axis:
    """An axis of a `View`: it walks the base's axis `along` by `step`. With `along` None it has extent 1."""

    along: int | None
    extent: Expr
    step: Expr


# Statements


@record
class Stmt:
    span: Span = field(default=NOWHERE, compare=False, repr=False, kw_only=True)


Block = tuple[Stmt, ...]


@record
class Assign(Stmt):
    var: Var
    value: Expr


@record
class Store(Stmt):
    """`value` has the element's type. For `a[i] += v` it holds a load equal to `target`."""

    target: Load
    value: Expr


@record
class Allocate(Stmt):
    """A new C-ordered array. Raises ValueError for a negative or overflowing shape, and MemoryError.

    The scheduler's scratch has a `limit`, and never raises. If it would take more bytes than that, or if there is
    no memory, all its extents are 0. A constant shape within `SURE_BYTES` and the limit is always granted.
    """

    array: Array
    shape: tuple[Expr, ...]
    zeroed: bool
    limit: int = 0


SURE_BYTES = 1 << 14


@record
class Reserve(Stmt):
    """Gives an allocated array at least so many `rows`. It keeps its contents, and new rows are zeros.

    Its first extent may not be read, and views of it must be taken again. It never leaves `ir/derive`.
    """

    array: Array
    rows: Expr


@record
class Subscript(Stmt):
    """`array = base[items]`, checked; None adds an axis. The other items number the base's rank."""

    array: Array
    base: Array
    items: tuple[Index | Slice | None, ...]


@record
class View(Stmt):
    """Unchecked: `array`'s first element is `base[origin]`. Also spells `a = b` and `a = b.T`.

    A `remap` takes the whole base, and only the extents of its axes count. It reshapes a base that is `Dense` ("flat")
    or that is `Dense` for that shape ("strided"), or reads the bytes of a dense last axis as another "dtype".
    """

    array: Array
    base: Array
    origin: tuple[Expr, ...]
    axes: tuple[Axis, ...]
    opaque: bool = False  # stays an array of its own, which a guard can tell apart from the base's other views
    remap: Literal["", "flat", "strided", "dtype"] = ""
    read_only: bool = False  # it may repeat elements, so nothing may be stored through it


@record
class Put(Stmt):
    """Unchecked: the shelf holds `array` itself at `index`, and keeps its memory alive."""

    shelf: Array
    index: Expr
    array: Array


@record
class Take(Stmt):
    """Unchecked: `array` is what was last put at `index`, where it stays."""

    array: Array
    shelf: Array
    index: Expr


@record
class If(Stmt):
    condition: Expr
    then: Block
    otherwise: Block = ()
    # What `then` is for: long or short loops, or the usual case. It tells only when to compile each side.
    serves: Literal["", "long", "short", "usual"] = ""


# How a later step is to reshape a loop, so that some of it runs in lanes. A "trial" is a split that must win a race.
Recast = Literal["", "reduce", "split", "trial"]


@record
class For(Stmt):
    """`for var in range(start, stop, step)`, all INT and evaluated once. A zero step raises ValueError.

    `var` belongs to this loop: nothing assigns it, and nothing outside reads it.
    The fields after `request` are the scheduler's. They change how the loop runs, never what it computes.
    """

    var: Var
    start: Expr
    stop: Expr
    step: Expr
    body: Block
    request: Literal["", "parallel", "vectorize", "unroll"] = ""
    threaded: bool = False  # iterations run in any order, on any thread
    lanes: int = 1  # this many iterations run in lockstep
    jam: int = 1  # `unroll_and_jam` is to interleave this many iterations
    recast: Recast = ""
    prefetch: Literal["", "never", "always"] = ""  # what it and the loops inside pick; by default, if that should pay
    cold: bool = False  # not worth the scheduler's effort, nor LLVM's. A derivative may say so too


@record
class While(Stmt):
    condition: Expr
    body: Block


@record
class Break(Stmt):
    pass


@record
class Continue(Stmt):
    pass


@record
class Return(Stmt):
    values: tuple[Expr | Array, ...] = ()


@record
class Call(Stmt):
    """A helper sees only its parameters. What it captures is passed too, and may keep its variable."""

    function: Function
    args: tuple[Expr | Array, ...]
    results: tuple[Var | Array, ...]


@record
class Raise(Stmt):
    fault: Fault


@record
class Check(Stmt):
    """Raises unless `condition` holds. The message's values are unchecked expressions."""

    condition: Expr
    fault: Fault


@record
class Print(Stmt):
    """Writes `text`, which includes any newline, to `sys.stdout`."""

    text: Text


@record
class Breakpoint(Stmt):
    pass


@record
class Prefetch(Stmt):
    """A hint. The indices may be out of range, and the element is not read. In lanes, only the first asks."""

    array: Array
    indices: tuple[Expr, ...]
    level: Literal[1, 2] = 2  # of the cache. The second can wait for more misses at once


@record
class Tally(Stmt):
    """Counts that control came here, for `explain()` and for tests."""

    label: str


@record
class Pick(Stmt):
    """Chooses one of so many `ways` to run the next `count` of the `remaining` iterations. Any choice is right.

    Native code times each stretch until the next pick, so the last must be made with none remaining.
    """

    way: Var
    count: Var  # at least 1, if any remain
    ways: Expr
    remaining: Expr
    cycles: Expr  # of one iteration, roughly, as a FLOAT
    least: Expr  # cycles that a stretch needs to be a fair trial; with 0, all ways take short turns


@record
class Placeholder(Stmt):
    """A subclass holds a place while the front end or a pass is at work. Traversal does not look inside it."""


# Every kind. `traverse` knows the parts of each, and `analysis.effects` what it does.
Statement = (
    Assign | Store | Allocate | Reserve | Subscript | View | Put | Take
    | If | For | While | Break | Continue | Return | Call
    | Raise | Check | Print | Breakpoint | Prefetch | Tally | Pick | Placeholder
)  # fmt: skip


@record
class Function:
    """Every `Return` gives values of the types `results`. Only if there are none may the body just end."""

    name: str
    params: tuple[Var | Array, ...]
    body: Block
    results: tuple[Type, ...]
    span: Span = field(default=NOWHERE, compare=False, repr=False)
    is_derived: bool = False  # written by `ir/derive`, so it may save memory that was never written, or wrap around
