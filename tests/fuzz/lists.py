"""Lists that change, under one name or several."""

from contextlib import nullcontext

from tests.fuzz.draft import Int
from tests.fuzz.items import ListOf, Named, Number, Pair, Row, any_form

_ARGUMENTS = {
    Number("int"): ("[3, 1, 4, 1, 5]", "[2]", "[]"),
    Number("float"): ("[0.5, -2.25, 8.0]", "[]"),
    Pair(Number("int"), Number("int64")): ("[(2, np.int64(1)), (0, np.int64(7))]",),
    Row("float32"): ("[numbers(1, 'float32', 3), numbers(2, 'float32', 8)[::-2]]", "[numbers(3, 'float32', 2)]"),
    Row("float64"): ("list(numbers(4, 'float64', (3, 2)))",),
    Number("complex"): ("[1j, 0.5 - 2j]",),
}
_PUSH = "def {}(items, item):\n    items.append(item)\n    return items\n"
_MOVE = (
    "def {}(source, target):\n    while len(source) > 1 and len(target) < 30:\n        target.append(source.pop())\n"
)


def new_list(w, form=None):
    """It is given an item at once, so that what it holds is known."""
    form = form or ListOf(any_form(w))
    if form.item in _ARGUMENTS and w.chance(0.35):
        w.lasting.append(made := Named(w.give("given", w.pick(*_ARGUMENTS[form.item])), form))
    elif w.chance(0.5):
        w.lasting.append(made := Named(w.name("items"), form))
        w.prologue.append(f"{made.name} = {w.pick('[]', '[]', 'list()')}")
        w.results.append(made.name)
    else:
        w.scope.held.append(made := Named(w.named("items", w.pick("[]", form.new(w))), form))
    with (
        w.loop(w.size_of(w.pick(2, 3, 5, 10))) if w.chance(0.6) else nullcontext(),
        w.block(f"if {w.condition()}:") if w.chance(0.3) else nullcontext(),
    ):
        w.line(f"{made.name}.append({form.item.new(w)})")
    return made


def _a_list(w, wanted=lambda item: True, otherwise=None):
    known = [each for each in w.held(Named) if wanted(each.form.item)]
    return w.pick(*known) if known and w.chance(0.85) else new_list(w, otherwise and ListOf(otherwise))


def _another(w, one):
    """It may be the same one."""
    known = [each for each in w.held(Named) if each.form == one.form]
    return w.pick(*known) if w.chance(0.7 if len(known) > 1 else 0.25) else new_list(w, one.form)


def _see(w, one):
    """Of a list that is a result or an argument, the last state is seen anyway."""
    if one not in w.lasting or w.chance(0.15):
        w.keep(one.name) if w.is_outermost else one.form.use(w, one.name)


def _position(w, name):
    return w.pick("0", "-1", f"{w.any_index().atom} % len({name})", f"{w.any_index().atom} % len({name}) - len({name})")


def _cut(w):
    ends = "", "", "1", "-2", "3", str(w.any_index())
    return f"{w.pick(*ends)}:{w.pick(*ends)}{w.pick('', '', ':2', ':-1', f':{w.number(-2)}')}"


def _unless_empty(w, name):
    return nullcontext() if w.chance(0.05) else w.block(f"if {w.pick(name, f'len({name}) > 0')}:")


def grow(w):
    one = _a_list(w)
    name, item = one.name, one.form.item.new(w)
    forms = "{0}.append({1})", "{0}.append({1})", "{0}.insert({2}, {1})", "{0} += [{1}]", "{0}.extend(({1}, {1}))"
    with w.block(f"if len({name}) < 40:") if w.scope.iterations > 100 else nullcontext():
        if w.chance(0.2):
            w.line(f"{w.define('push', _PUSH)}({name}, {item}){w.pick('', '.reverse()')}")
        else:
            w.line(w.pick(*forms).format(name, item, w.pick(0, -1, -50, w.any_index())))
    _see(w, one)


def change(w):
    one = _a_list(w)
    name, item = one.name, one.form.item
    with _unless_empty(w, name):
        here, there = (f"{name}[{_position(w, name)}]" for _ in range(2))
        match w.pick("read", "set", "swap", "pop", "pop", "delete", "rotate", "other"):
            case "read":
                item.use(w, here)
            case "set":
                w.line(f"{here} {w.pick('=', '+=') if isinstance(item, Number) else '='} {item.new(w)}")
            case "swap":
                w.line(f"{here}, {there} = {there}, {here}")
            case "pop":
                item.use(w, w.named("v", f"{name}.pop({w.pick('', _position(w, name))})"))
            case "delete":
                w.line(f"del {w.pick(here, f'{name}[{_cut(w)}]')}")
            case "rotate":
                w.line(w.pick("{0}.append({0}.pop(0))", "{0}.insert(len({0}) // 2, {0}.pop())").format(name))
            case "other":
                w.line(f"{name}.{w.pick('reverse', 'reverse', 'clear')}()")
    _see(w, one)


def combine(w):
    one = _a_list(w)
    other = _another(w, one)
    forms = "{0}.extend({1})", "{0} += {1}[{2}]", "{0} = {0}[{2}] + {1}", "{0}[1:3] = {1}", "{0} *= 2", "{0} = {1} * 2"
    forms += "{0}[:] = {1}[{2}]", "{0} = {1}.copy()", "{0} = list(reversed({1}))", "{0} = [v for v in {1} if {3}]"
    with w.block(f"if len({one.name}) + len({other.name}) < 30:"):
        if w.chance(0.15):
            w.line(f"{w.define('move', _MOVE)}({one.name}[:], {other.name})")
        else:
            w.line(w.pick(*forms).format(one.name, other.name, _cut(w), w.condition(0)))
    _see(w, one)


def rename(w):
    """What is appended under one name must show under the others."""
    one = _a_list(w)
    other = _another(w, one)
    with w.loop(w.size_of(w.pick(2, 3))) if w.chance(0.5) else nullcontext():
        match w.pick("swap", "swap", "alias", "either", "shift"):
            case "swap":
                w.line(f"{one.name}, {other.name} = {other.name}, {one.name}")
            case "alias":
                w.scope.held.append(Named(w.named("alias", one.name), one.form))
            case "either":
                either = w.named("either", f"{one.name} if {w.condition()} else {other.name}")
                w.scope.held.append(Named(either, one.form))
            case "shift":
                w.line(f"{other.name} = {one.name}")
                w.line(f"{one.name} = []")
        changed = w.pick(one, other, [each for each in w.held(Named) if each.form == one.form][-1])
        with w.block(f"if len({changed.name}) < 40:"):
            w.line(f"{changed.name}.append({one.form.item.new(w)})")
        w.body()
    for each in dict.fromkeys((one, other)):
        _see(w, each)


def outlast(w):
    """One place makes a list in each iteration, and that of the iteration before is still in use."""
    form, earlier = ListOf(any_form(w, 0)), w.named("earlier", "None")
    with w.loop(w.size_of(w.pick(2, 3, 4))):
        name = w.named("items", "[]")
        w.line(f"{name}.append({form.item.new(w)})")
        with w.block(f"if {earlier} is not None:"):
            form.use(w, earlier)
        w.line(f"{earlier} = {name}")


def change_nested_argument(w):
    """Out of sight of other statements, since a kernel may change either such a list or its rows, but not both."""
    name, row = w.give("given", w.pick("[[1, 2], [], [3]]", "[[1, 2], [3, 4]]")), f"{w.any_index().atom} % 2"
    forms = "{0}[{1}].append({2})", "{0}[0][-1] += {2}", "{0}.append([{2}])", "{0}[{1}] = [{2}, 5]"
    w.line(w.pick(*forms).format(name, row, w.typed("int")))
    w.observe(f"sum({name}[{row}])", "int")


def walk(w):
    one, count, item = _a_list(w), w.name("k"), w.name("v")
    source = w.pick("{0}", "{0}", "{0}", "reversed({0})", "{0}[::2]").format(one.name)
    with w.block(f"for {count}, {item} in enumerate({source}):", trips=8):
        with w.block(f"if {count} > 11:"):
            w.line("break")
        w.scope.ints.append(Int(count, 0, 11))
        one.form.item.use(w, item)
        if w.chance(0.5):
            with w.block(f"if len({one.name}) < 30 and {w.condition()}:"):
                w.line(f"{one.name}.{w.pick(f'append({item})', f'append({item})', 'pop()', f'insert(0, {item})')}")
        w.body()


def order(w):
    one = _a_list(w, lambda item: item.is_ordered, w.pick(Number("int"), Pair(Number("int"), Number("int64"))))
    name, item = one.name, one.form.item
    key = "lambda v: v % 3" if isinstance(item, Number) else "lambda v: v[1]"
    how = w.pick("", "", "reverse=True", f"key={key}", f"key={key}, reverse=True")
    match w.pick("sort", "sorted", "heap", "heap", "search", "extreme"):
        case "sort":
            w.line(f"{name}.sort({how})")
        case "sorted":
            one.form.use(w, f"sorted({name}, {how})")
        case "heap":
            w.define("heapq", "import heapq\n")
            if w.chance(0.5):
                w.line(f"heapq.heapify({name})")
            with w.block(f"if len({name}) < 40:"):
                w.line(f"heapq.heappush({name}, {item.new(w)})")
            call = w.pick("heappop({})", "heappushpop({}, {})", "heapreplace({}, {})").format(name, item.new(w))
            item.use(w, w.named("v", f"heapq.{call}"))
        case "search":
            with w.block(f"if {(sought := w.named('v', item.new(w)))} in {name}:"):
                w.observe(f"({name}.index({sought}) + 10 * {name}.count({sought}))", "int")
                w.line(f"{name}.remove({sought})")
        case "extreme":
            with _unless_empty(w, name):
                item.use(w, f"{w.pick('min', 'max')}({name}{w.pick('', f', key={key}')})")
    _see(w, one)


def as_array(w):
    one = _a_list(w, lambda item: isinstance(item, Number), Number("int"))
    dtype = one.form.item.dtype
    if "int" in dtype and w.chance(0.5):
        base = w.subject(ranks=(1, 2))
        w.used.add("index arrays")
        place = base[f"[int(v) % {base.sizes[0]} for v in {one.name}]"]
        return w.line(f"{place} += {w.typed(base.dtype)}") if w.chance(0.5) else w.observe_array(place, base.dtype)
    if w.chance(0.3):
        w.line(f"{one.name}.extend({Row(dtype).new(w)}[:3])" if dtype[-1].isdigit() else f"{one.name}.reverse()")
    return w.observe_array(f"np.array({one.name}, {'np.' * dtype[-1].isdigit()}{dtype})", dtype)


def list_value(w, kind, depth):
    if not (known := w.held(Named)):
        return None
    one = w.pick(*known)
    item = one.form.item
    if isinstance(item, Number) and item.dtype[0] == kind:
        return f"({one.name}[{_position(w, one.name)}] if {one.name} else {w.typed(item.dtype, 0)})"
    return f"len({one.name})" if kind == "i" else None


LISTS = (
    grow,
    grow,
    grow,
    change,
    change,
    change,
    combine,
    combine,
    rename,
    rename,
    outlast,
    walk,
    walk,
    order,
    order,
    as_array,
    change_nested_argument,
)
