"""Helpers that call themselves, or each other, with numbers, views and lists alive across the calls."""

from tests.fuzz.items import ListOf, Number
from tests.fuzz.lists import new_list


def _helpers(w, dtype, has_list):
    """One or two, each `(row, depth, x[, seen])`, that give a number of this dtype."""
    names, extra = [w.name("descend") for _ in range(w.pick(1, 1, 2))], ", seen" * has_list

    def call():
        row = w.pick("row", "row[1:]", "row[::-1]", "row[: len(row) // 2]", "row[len(row) // 2 :]", "row + mine[0]")
        return f"{w.pick(*names)}({row}, depth - {w.pick(1, 1, 2)}, {w.pick('x', 'y', 'x + y', 'row[0]')}{extra})"

    def statement():
        return w.pick(
            f"y = y + {call()}",
            f"y = {call()} - {call()}",
            f"row[-1] += {call()}",
            f"for k in range(min(depth, 2)):\n        mine[k] += {call()}",
            f"if row[0] > y.real:\n        return {call()}" if dtype[0] != "c" else f"y = {call()}",
            f"mine, row = row[:2] if len(row) > 1 else mine, mine\n    y -= {call()}",
            "row[0] = y + x",
            *["seen.append(y)", f"seen.append({call()})"] * has_list,
        )

    for name in names:
        lines = [f"def {name}(row, depth, x{extra}):", "if depth <= 0 or len(row) == 0:\n        return x"]
        lines += ["y, mine = row[0] + x, np.ones(2, row.dtype)", f"y += {call()}"]
        lines += [statement() for _ in range(w.pick(0, 1, 2))]
        w.helpers.append("\n    ".join([*lines, "return y + mine[1] + row[-1]\n"]))
    return names[0]


def recurse(w):
    array, has_list = w.subject(ranks=(1, 2)), "lists" in w.features and w.scope.iterations < 50
    seen = f", {new_list(w, ListOf(Number(array.dtype))).name}" if has_list else ""
    row = array[[*map(w.index_into, array.sizes[:-1]), ":"]]
    depth = w.number(w.pick(1, 2, 3) if w.scope.iterations < 50 else 1)
    call = f"{_helpers(w, array.dtype, has_list)}({row}, {depth}, {w.typed(array.dtype, 0)}{seen})"
    w.observe(w.named("v", call), array.dtype)


RECURSIONS = (recurse,)
