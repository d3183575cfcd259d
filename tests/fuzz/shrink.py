"""Makes a failing program smaller, by cutting its syntax tree for as long as it fails in the same way."""

import ast
import copy
import re
import time
from dataclasses import replace

_CONVERSION = re.compile(r"(np\.)?(u?int|float|complex)\d*")


def shrink(program, still_fails, seconds=60):
    deadline = time.monotonic() + seconds
    skip, progress = 0, False
    while time.monotonic() < deadline:
        # After a success, go on from the same place: what failed before it will most likely fail again.
        for position, make in enumerate(_candidates(program)):
            if position >= skip and time.monotonic() < deadline and still_fails(candidate := make()):
                program, skip, progress = candidate, position, True
                break
        else:
            if not progress:
                break
            skip, progress = 0, False
    return program


def _candidates(program):
    tree = ast.parse(program.text)
    for name in ("options", "target"):
        for key in getattr(program, name):
            fewer = {other: value for other, value in getattr(program, name).items() if other != key}
            yield lambda name=name, fewer=fewer: replace(program, **{name: fewer})
    for position in range(len(program.schedule)):
        yield lambda k=position: replace(program, schedule=program.schedule[:k] + program.schedule[k + 1 :])
    if (tidy := ast.unparse(_without_unused(copy.deepcopy(tree))) + "\n") != program.text:
        yield lambda: replace(program, text=tidy)
    for owner, field, smaller in _edits(tree, program.exact):
        yield lambda edit=(owner, field, smaller): replace(program, text=_edited(tree, *edit))


def _edited(tree, owner, field, smaller):
    before = getattr(owner, field)
    setattr(owner, field, smaller)
    text = ast.unparse(_without_unused(copy.deepcopy(tree))) + "\n"
    setattr(owner, field, before)
    return text


def _edits(tree, keeps_types):
    *others, kernel = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    for node in ast.walk(kernel):
        for field in ("body", "orelse"):
            if isinstance(block := getattr(node, field, None), list):
                for k, stmt in enumerate(block):
                    for instead in ([], *_insides(stmt)):
                        if (smaller := block[:k] + instead + block[k + 1 :]) or field == "orelse":
                            yield node, field, smaller

    def parts(expr):
        """Without its conversion a value may meet one of another type, which is a departure."""
        is_conversion = isinstance(expr, ast.Call) and _CONVERSION.fullmatch(ast.unparse(expr.func))
        return [] if keeps_types and is_conversion else _parts(expr)

    for node in (inner for root in (kernel, others[0]) for inner in ast.walk(root)):
        for field, value in ast.iter_fields(node):
            if isinstance(value, ast.expr):
                yield from ((node, field, part) for part in parts(value))
            elif isinstance(value, list) and field in ("args", "elts"):
                for k, item in enumerate(value):
                    yield from ((node, field, [*value[:k], part, *value[k + 1 :]]) for part in parts(item))


def _insides(stmt):
    if isinstance(stmt, ast.If):
        return [stmt.body, stmt.orelse] if stmt.orelse else [stmt.body]
    if isinstance(stmt, ast.For) and isinstance(stmt.target, ast.Name):
        return [[*ast.parse(f"{stmt.target.id} = 0").body, *stmt.body]]
    return []


def _parts(expr):
    match expr:
        case ast.BinOp(left=left, right=right) | ast.IfExp(body=left, orelse=right) | ast.BoolOp(values=[left, right]):
            return [left, right]
        case ast.UnaryOp(operand=operand):
            return [operand]
        case ast.Call(func=ast.Name(id="laid_out" | "planted"), args=[array, *_]):
            return [array]
        case ast.Call(
            func=ast.Name(id="filled" | "numbers" | "indices" | "offsets" | "overlapping" | "range" | "output_tensor")
        ):
            return []
        case ast.Call(func=ast.Name(id="parallel" | "vectorize" | "unroll"), args=args):
            return [ast.Call(ast.Name("range"), args, [])]
        case ast.Call(args=args):
            return args
    return []


def _without_unused(tree):
    """Drops the helpers and the parameters that the kernel no longer uses."""
    arguments, *helpers, kernel = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    used = {node.id for stmt in kernel.body for node in ast.walk(stmt) if isinstance(node, ast.Name)}
    for helper in helpers * 2:  # which may call each other
        if helper.name in used:
            used |= {node.id for node in ast.walk(helper) if isinstance(node, ast.Name)} & {h.name for h in helpers}
    tree.body = [node for node in tree.body if node not in helpers or node.name in used]
    kernel.args.args = [param for param in kernel.args.args if param.arg in used]
    *setup, result = arguments.body
    result.value = ast.Tuple([ast.Name(param.arg) for param in kernel.args.args])
    for stmt in reversed(setup):
        if used & (names := {node.id for node in ast.walk(stmt) if isinstance(node, ast.Name)}):
            used |= names - {"indices", "numbers", "laid_out", "offsets", "planted", "overlapping"}
        else:
            arguments.body.remove(stmt)
    return tree
