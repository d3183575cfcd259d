"""Dicts and sets."""

from contextlib import nullcontext
from dataclasses import dataclass

from tests.fuzz.items import ListOf, Number, any_form


@dataclass(frozen=True)
class Table:
    name: str
    paired: bool  # whether its keys are tuples
    value: object  # None in a set


def _key(w, table):
    def part():
        return w.pick(f"{w.typed('int')} % 7", f"{w.any_index().atom} * 1024 - 2048", f"{w.any_index().atom} % 3")

    return f"({part()}, {part()})" if table.paired else f"({part()})"


def _see_key(w, table, name):
    w.observe(f"({name}[0] + 3 * {name}[1])" if table.paired else name, "int")


def _put(w, table):
    key = _key(w, table)
    w.line(f"{table.name}[{key}] = {table.value.new(w)}" if table.value else f"{table.name}.add({key})")


def _a_table(w, is_set, like=None):
    known = [t for t in w.held(Table) if (t.value is None) == is_set and (not like or t.paired == like.paired)]
    if known and w.chance(0.6 if like else 0.85):
        return w.pick(*known)
    paired, value = like.paired if like else w.chance(0.3), None if is_set else any_form(w)
    empty = "set()" if is_set else w.pick("{}", "dict()")
    if not paired and value in (None, Number("int")) and w.chance(0.4):
        w.lasting.append(table := Table(w.give("given", "{1, 5, 0}" if is_set else "{4: 1, 0: 2}"), paired, value))
    elif w.chance(0.7):
        w.lasting.append(table := Table(w.name("table"), paired, value))
        w.prologue.append(f"{table.name} = {empty}")
        w.results.append(table.name)
    else:
        w.scope.held.append(table := Table(w.named("table", empty), paired, value))
    with w.loop(w.size_of(w.pick(2, 5, 14))) if w.chance(0.7) else nullcontext():
        _put(w, table)
    return table


def use_dict(w):
    table = _a_table(w, is_set=False)
    name, value, key = table.name, table.value, w.named("key", _key(w, table))
    match w.pick("put", "add", "add", "get", "remove", "remove", "last", "walk", "walk", "copy"):
        case "add" if isinstance(value, Number):
            w.line(f"{name}[{key}] = {name}.get({key}, {value.new(w)}) + {value.new(w)}")
        case "add" if isinstance(value, ListOf):
            w.line(f"{name}.setdefault({key}, []).append({value.item.new(w)})")
        case "get":
            value.use(w, w.named("v", f"{name}.{w.pick('get', 'setdefault', 'pop')}({key}, {value.new(w)})"))
        case "remove":
            with nullcontext() if w.chance(0.05) else w.block(f"if {key} in {name}:"):
                value.use(w, f"{name}[{key}]")
                w.line(w.pick("del {}[{}]", "{}.pop({})").format(name, key))
        case "last":
            with w.block(f"if {name}:"):
                w.line(f"{key}, {(item := w.name('v'))} = {name}.popitem()")
                _see_key(w, table, key)
                value.use(w, item)
        case "walk":
            count, item = w.name("k"), w.name("v")
            source = w.pick("{0}.items()", "list({0}.items())", "zip({0}, {0}.values())").format(name)
            with w.block(f"for {count}, ({key}, {item}) in enumerate({source}):", trips=8):
                _see_key(w, table, key)
                value.use(w, item)
                if source.startswith("list"):
                    with w.block(f"if {count} % 2:"):
                        w.line(f"del {name}[{key}]")
        case "copy":
            forms = "{0}.copy()", "dict({0})", "{{k: v for k, v in {0}.items() if {1}}}"
            copy = w.named("table", w.pick(*forms).format(name, w.condition(0)))
            _put(w, Table(copy, table.paired, value))
            w.line(w.pick("{0}.update({1})", "{0}, {1} = {1}, {0}").format(name, copy))
        case _:
            _put(w, table)
    w.observe(f"len({name})", "int")


def use_set(w):
    table = _a_table(w, is_set=True)
    name, key = table.name, _key(w, table)
    match w.pick("add", "remove", "both", "both", "compare", "walk"):
        case "add":
            with w.block(f"if {key} not in {name}:"):
                w.line(f"{name}.add({key})")
                w.body()
        case "remove":
            w.line(f"{name}.{w.pick(*['discard'] * 9, 'remove')}({key})")
        case "both":
            forms = "{0} = {0} {2} {1}", "{0} {2}= {1}", "{0}.update({1})", "{0} = {1}.difference({0})"
            w.line(w.pick(*forms).format(name, _a_table(w, True, table).name, w.pick(*"|&-^")))
        case "compare":
            form = w.pick("{} == {}", "{} <= {}", "{} > {}", "{}.isdisjoint({})")
            w.observe(f"int({form.format(name, _a_table(w, True, table).name)})", "int")
        case "walk":
            with w.block(f"for {(item := w.name('v'))} in sorted({name})[:5]:", trips=5):
                _see_key(w, table, item)
    w.observe(f"len({name})", "int")


def table_value(w, kind, depth):
    if kind != "i" or not (known := w.held(Table)):
        return None
    return w.pick(f"len({(table := w.pick(*known)).name})", f"int({_key(w, table)} in {table.name})")


TABLES = (use_dict, use_dict, use_set)
