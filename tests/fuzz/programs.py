"""Whole programs, from a seed or as a Hypothesis strategy."""

import ast
import re
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from random import Random

from hypothesis import strategies as st

from tests.fuzz.features import FEATURES, MAIN_FEATURES
from tests.fuzz.grammar import Writer
from tests.fuzz.idioms import IDIOMS, SENSITIVE_IDIOMS
from tests.fuzz.lane_idioms import LANE_IDIOMS
from tests.fuzz.product_idioms import PRODUCT_IDIOMS
from tests.fuzz.scratch_idioms import SCRATCH_IDIOMS
from tests.fuzz.shapes import SHAPES
from tests.fuzz.tangles import Tangle
from tests.fuzz.weaver import Weaver
from tests.fuzz.window_idioms import WINDOW_IDIOMS
from tests.fuzz.woven_tangles import WovenTangle


@dataclass(frozen=True)
class Program:
    text: str  # defines `arguments()` and `kernel`
    options: dict = field(default_factory=dict)
    target: dict = field(default_factory=dict)  # changes to the host's, which is also made eager
    threads: tuple = (1, 3)
    schedule: tuple = ()  # of (method, arguments)
    exact: bool = False  # it has none of the departures that can be seen in a kernel's text, and is all supported
    features: tuple = ()

    @property
    def kernel_lines(self):
        return len(self.text[self.text.index("def kernel") :].splitlines())

    def __repr__(self):
        settings = "".join(f", {name}={value!r}" for name, value in vars(self).items() if name != "text" and value)
        return f'Program(\n"""\n{self.text}"""{settings})'


def write_program(random):
    w = Writer(random)
    options = {}
    if w.chance(0.06):
        options["fastmath"] = w.plain = True
        w.float, w.mixed, w.mischief = w.pick("float32", "float64"), False, 0
    if w.chance(0.07):
        options["wraparound"] = True
    for _ in range(w.pick(1, 1, 1, 1, 2)):
        if w.plain:
            w.pick(*IDIOMS)(w)
        elif w.chance(0.35):
            w.statements(depth=w.pick(2, 3, 3, 4))
        elif w.chance(0.22):
            w.pick(*SHAPES)(w)
        elif w.chance(0.3):
            w.pick(*LANE_IDIOMS)(w)
        elif w.chance(0.25):
            w.pick(*WINDOW_IDIOMS)(w)
        elif w.chance(0.17):
            w.pick(*SCRATCH_IDIOMS)(w)
        elif w.chance(0.08):  # a batch, or steps in time
            with w.loop(w.new_sizes("tiny")[0]):
                w.pick(*IDIOMS)(w)
        else:
            w.pick(*IDIOMS, *SENSITIVE_IDIOMS)(w)
    return _finished(w, options)


def write_product(random):
    w = Writer(random)
    w.mischief /= 3  # a tile has many conditions, and any one near miss prevents it
    w.pick(*PRODUCT_IDIOMS)(w)
    return _finished(w, {"fma": True} if w.chance(0.4) else {})


def write_woven(random, names=tuple(FEATURES)):
    """A few features, among free-form statements, or before, inside and after the idioms."""
    names = [*names, *[name for name in names if name in MAIN_FEATURES] * 2]
    chosen = {name: FEATURES[name] for name in (random.choice(names) for _ in range(random.choice((1, 2, 2, 3))))}
    w = Weaver(random, chosen, exact=random.random() < 0.75)
    if w.chance(0.5):
        w.weave()
    if not w.exact:
        with w.loop(w.new_sizes("tiny")[0]) if w.chance(0.2) else nullcontext():
            w.pick(*IDIOMS, *SENSITIVE_IDIOMS, *SCRATCH_IDIOMS)(w)
    elif w.chance(0.7):
        w.for_loop(depth=w.pick(0, 0, 1))
    if not w.used or w.chance(0.6):
        w.weave()
    program = _finished(w, {"wraparound": True} if w.chance(0.07) else {}, woven=True)
    return replace(program, exact=w.exact, features=tuple(sorted(w.used)))


def _finished(w, options, woven=False):
    target = {"cores": w.pick(2, 2, 64), "vector_bytes": w.pick(16, 32, 64), "vector_registers": w.pick(16, 32)}
    target["masked_memory"] = w.chance(0.6)
    target["cheap_masks"] = target["masked_memory"] and w.chance(0.5)
    target["converts_words"] = target["cheap_masks"]
    if w.chance(0.3):
        target["cache_bytes"] = w.pick(256, 4096)
    if w.chance(0.3):
        target["scratch_bytes"] = w.pick(16, 200, 1000, 5000)
    threads = (1, w.pick(2, 3, 4), w.pick(2, 3, 5, 7, 9))
    text = w.text()
    schedule = _draw_schedule(w, text) if w.chance(0.2) else tuple(w.steps)
    if w.chance(0.3 if schedule else 0.02):
        options["auto"] = False
    if w.chance(0.4):
        target["fuel"] = w.pick(16, 256, 8192)
    if w.chance(0.3):  # the general code, which small arrays and exported functions get
        target["max_layouts"] = 0
    target["races"], target["handover"] = w.chance(0.6), w.pick(1.0, 0.2, 0.0)
    target["least_piece"] = (1, 30, 64)[len(text) % 3]  # by the text, so that seeds keep their programs
    if w.chance(0.12) and "np.empty" not in text:  # whose unwritten elements would have no particular value
        text = _with_jump(w, text)
    if not woven and w.float == "float16" and w.chance(0.5):
        text = "import ml_dtypes\n" + re.sub(r"""(np\.|['"])?\bfloat16\b['"]?""", "ml_dtypes.bfloat16", text)
    if w.chance(0.15) and not woven:
        options["fma"] = True
    return Program(text, options, target, threads, schedule)


def _with_jump(w, text):
    """Cuts any one loop short, since every transformation is tempted to assume that loops run to their end."""
    kernel = ast.parse(text).body[-1]
    loops = [node for node in ast.walk(kernel) if isinstance(node, ast.For) and isinstance(node.target, ast.Name)]
    if not loops:
        return text
    loop, lines = w.pick(*loops), text.splitlines(keepends=True)
    after = w.pick(loop.body[-1], w.pick(*loop.body))
    indent, jump = " " * after.col_offset, w.pick("break", "break", "continue")
    lines.insert(after.end_lineno, f"{indent}if {loop.target.id} % 5 == {w.pick(0, 1, 2)}:\n{indent}    {jump}\n")
    return "".join(lines)


def _nests(node, around=()):
    """The names of the loops on each way from `node` down to an innermost loop."""
    is_named = isinstance(node, ast.For) and isinstance(node.target, ast.Name)
    around = (*around, node.target.id) if is_named else around
    found = [nest for child in ast.iter_child_nodes(node) for nest in _nests(child, around)]
    return found or ([around] if is_named else [])


def _draw_schedule(w, text):
    """Steps with no regard for legality: that is for the compiler to judge."""
    loops, steps = list(w.pick(*_nests(ast.parse(text).body[-1]) or [()])), []
    for _ in range(w.pick(1, 2, 3, 4) if loops else 0):
        at = w.random.randrange(len(loops))
        pair = loops[at : at + 2]
        match w.pick("split", "split", "reorder", "reorder", "reorder", "tile", "fuse"):
            case "reorder" if len(loops) > 1:
                steps.append(("reorder", tuple(w.shuffled(loops)[: w.pick(2, 3, 9, 9)])))
            case "tile" if len(pair) == 2:
                steps.append(("tile", (*pair, w.pick(2, 3, 4), w.pick(2, 5, 8))))
                loops[at : at + 2] = [f"{name}_{half}" for half in ("outer", "inner") for name in pair]
            case "fuse" if len(pair) == 2:
                steps.append(("fuse", tuple(pair)))
                loops[at : at + 2] = ["_".join(pair)]
            case _ if len(loops) < 7:
                steps.append(("split", (loops[at], w.pick(1, 2, 3, 4, 8))))
                loops[at : at + 1] = f"{loops[at]}_outer", f"{loops[at]}_inner"
    requests = [method for method in ("vectorize", "parallel", "unroll") if loops and w.chance(0.45)]
    return (*steps, *((method, (w.pick(*loops),)) for method in requests))


def program_from(seed):
    return (write_product if seed % 20 == 7 else write_program)(Random(seed))


def woven_from(seed):
    return write_woven(Random(seed))


programs = st.randoms(use_true_random=False).map(write_program)


def tangle_from(seed):
    w = Writer(Random(seed))
    text, target = Tangle(w).text(), {"vector_bytes": w.pick(16, 32, 64), "races": w.chance(0.5)}
    return Program(text, {"fma": True} if w.chance(0.3) else {}, target)


def woven_tangle_from(seed):
    tangle = WovenTangle(w := Writer(Random(seed)))
    target = {"vector_bytes": w.pick(16, 32, 64), "races": w.chance(0.5)}
    return Program(tangle.text(), target=target, exact=True, features=tuple(sorted(tangle.used)))


def mixed_from(seed):
    return program_from(seed) if seed % 2 else woven_from(seed)


def plain_for_slopes(seed):
    return tangle_from(seed) if seed % 2 else program_from(seed)


def woven_for_slopes(seed):
    """Only the tangles keep to what has a derivative."""
    if seed % 4:
        return woven_tangle_from(seed)
    return replace(write_woven(Random(seed), ("index arrays", "masks", "reshapes")), exact=False)


def mixed_for_slopes(seed):
    return plain_for_slopes(seed) if seed % 3 else woven_for_slopes(seed)
