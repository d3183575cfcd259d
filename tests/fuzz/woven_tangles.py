"""Tangles with index arrays, masks, reshapes and lists of numbers, in the forms that have a derivative."""

from tests.fuzz.tangles import Tangle


class WovenTangle(Tangle):
    def __init__(self, w):
        super().__init__(w)
        self.used, self.lists = set(), []
        writers = {"index arrays": self.pick_by_index, "masks": self.pick_by_mask, "reshapes": self.reshape}
        self.writers = dict(w.shuffled([*writers.items(), ("lists", self.use_list)])[: self.pick(1, 2, 2)])
        if "lists" in self.writers:
            self.lists = ["xs", "ys"][: self.pick(1, 2)]
            for name in self.lists:
                self.line(f"{name} = {self.pick('[]', '[s, t]', '[v * t for v in a if v > -0.5]')}")
                self.line(f"{name}.append(b[0])")

    def statements(self, depth):
        if self.chance(0.4):
            super().statements(depth)
            self.weave()
        else:
            self.weave()
            if depth and self.loops < 2 and self.chance(0.7):
                self.pick(self.for_loop, self.for_loop, self.branch, self.while_loop)(depth - 1)
            else:
                self.update(depth)

    def weave(self):
        self.used.add(name := self.pick(*self.writers))
        self.writers[name]()

    def _write(self, forms, **parts):
        """A form with `{new}` makes a row, and one with `{number}` a scalar."""
        x, y = (f"{self.pick(*self.rows)}[:n]" for _ in range(2))
        new, number, form = self.w.name("row"), self.pick(*self.scalars), self.pick(*forms)
        value = f"np.float64({self.value(1)})"
        for line in form.format(x=x, y=y, v=value, i=self.index(), new=new, number=number, **parts).split("\n"):
            self.line(line)
        self.rows += [new] * ("{new}" in form)

    def pick_by_index(self):
        forms = (
            *("{new} = {x}[{p}]", "{new} = m[{p}, {q}]", "{new} = m[{i}, {p}] * {y}[{q}]", "{new} = m[:, {p}][{i}]"),
            *("{x}[{p}] = np.sin({y} * {v})", "{x}[{p}] += {y}", "{x}[{p}] *= np.cos({y}[{q}])", "{x}[{p}] = {v}"),
            *("{x}[:] = {y}[{p}]", "{x}[{p}] = {y}", "m[{p}] = np.sin(m)", "m[{p}, {q}] -= {x}", "m[..., {p}] += {x}"),
            *("np.add.at({x}, {p}, {y})", "np.multiply.at({x}, {p}, np.cos({y}))", "np.maximum.at({x}, {p}, {y} / 2)"),
            *("np.add.at(m, ({p}, {q}), {v})", "{number} = np.sin(m[{p}[:, None], {q}]).sum()"),
        )
        p, q = (self.pick("p", "p", "p[::-1]", "(p - n)", "p[p]", f"((p + {self.index()}) % n)") for _ in range(2))
        self._write(forms, p=p, q=q)

    def pick_by_mask(self):
        forms = (
            *("{x}[{k}] = {v}", "{x}[{k}] *= np.cos({v})", "{x}[{k}] = np.sin({y}[{k}])", "{x}[{k}] += {y}[{k}]"),
            *("{number} = np.sin({x}[{k}]).sum()", "m[m > {v}] *= 0.5", "m[{k}] = np.cos({x})", "m[:, {k}] += {v}"),
            *("{number} = np.tanh(m[m < 0.2].sum())", "{x}[np.nonzero({k})] -= {v}", "m[{k}, {i}] = {x}[{k}]"),
            "{new} = np.concatenate(({x}[{k}], {y}))",
            "for j in np.flatnonzero({k}):\n    {x}[j] *= np.cos({y}[j - j // 2])",
        )
        self._write(forms, k=self.pick("(p % 2 == 0)", f"({self.pick(*self.rows)}[:n] > {self.pick('0.1', 's')})"))

    def reshape(self):
        """Nothing is written after a reshape that may be a view or a copy, so those are of new arrays."""
        forms = (
            *("{new} = m.reshape(-1)", "{new} = m.ravel()[1:]", "{new} = m.reshape(n, 1, n)[{i}].squeeze(0)"),
            *("{x}.reshape(-1, 1)[{i}, 0] *= np.cos({v})", "np.atleast_2d({x})[0, {i}] += {v}"),
            *("{new} = np.sin(m.T).reshape(-1)", "{new} = m.T.flatten()", "m[...] += {x}.reshape(n, 1) * np.sin({y})"),
            *("m.reshape(-1)[:: n + 1] = np.sin({x})", "{new} = np.outer({x}, np.cos({y})).reshape(-1)[::-1]"),
            "{new} = (np.broadcast_to({x}, (n, n)) * np.sin(m)).sum(axis={axis})",
            "{x}[1:] = np.sin(np.lib.stride_tricks.sliding_window_view({y}, 2)).sum(axis=1)",
        )
        self._write(forms, axis=self.pick(0, 1))

    def use_list(self):
        """No list is ever left empty."""
        forms = (
            *["{xs}.append({v})", "{xs}.append(np.sin({xs}[-1] * {v}))"] * 2,
            *("{xs}[({i}) % len({xs})] *= np.cos({v})", "{xs}.insert({i}, {v})", "{xs}.reverse()", "{xs}.sort()"),
            *("if len({xs}) > 1:\n    {number} = {xs}.pop({end})", "{xs}.extend({x}[:2])", "del {xs}[2:]"),
            *("{number} = np.tanh(sum({xs}))", "{number} = max({xs})", "{x}[{i}] += {xs}[({i}) % len({xs})]"),
            "for item in {xs}[:6]:\n    {number} = np.sin({number} + item)",
            "{xs}[:] = [np.sin(item * {number}) for item in {ys}[:9] if item > -0.5] + [{v}]",
            "{new} = np.concatenate((np.array({xs}), {x}))",
        )
        self._write(forms, xs=self.pick(*self.lists), ys=self.pick(*self.lists), end=self.pick("", "0"))

    def leave(self):
        return super().leave() + "".join(f", np.array({name})" for name in self.lists)
