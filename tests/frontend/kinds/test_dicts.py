"""Dicts and sets."""

import numpy as np

from tests.frontend.agreement import Cases, numbers, refused

case = Cases()
X = numbers(200, dtype="int32")


@case(X)
@case(X / 4)
def counts(x):
    seen = {}
    for v in x:
        seen[v] = seen.get(v, 0) + 1
    return seen, {key: n for key, n in seen.items() if n > 10}, sum(seen.values()), list(seen), seen.get(x[0] + 99)


@case(300)
def deletions(n):
    table, log = {(0, 0): 0.5}, []
    for i in range(n):
        table[i % 17, i % 3] = table.setdefault((i % 5, 1), 1.0) + i
        if i % 4 == 0:
            log.append(table.pop((i % 13, i % 3), -1.0))
        if i % 7 == 6:
            log.append(table.popitem()[1] + table.popitem()[0][0])
        if (3, 1) in table:
            del table[3, 1]
    return table.copy(), log, [key for key in table]


@case(X, 99, raises=KeyError)
@case(X, 3)
def equal_numbers_are_one_key(x, key):
    place = {v: i for i, v in enumerate(x)}
    place[key] += 1
    return place[float(key)], place[np.uint8(key)], key + 0.5 in place


@case(X)
def groups(x):
    members = {}
    for i, v in enumerate(x):
        if v % 3 not in members:
            members[v % 3] = []
        members[v % 3].append(i)
    return members


@case(5, raises=RuntimeError)
def changed_while_walked(n):
    table = {i: i for i in range(n)}
    for key in table:
        table[key + n] = 1


@case(X[:20], X[20:35])
def sets(a, b):
    left, right = set(a), {v for v in b if v}
    left.discard(a[0]), right.add(a[1]), right.remove(a[1])
    left |= {a[0] + 50}
    return left & right, left - right, left ^ right, sorted(left | right), max(left), left <= right, left == set(left)


@case({1: 2.0, 5: 1.0}, {(1, 2)}, {3: np.ones(2)})
def arguments(weights, pairs, arrays):
    weights[7] = weights.pop(1)
    pairs.add((len(weights), 0))
    arrays[3][0] = 5


test_as_in_python = case.test()


def test_what_has_no_one_answer_or_no_hash_is_refused():
    refused("a set has no order", lambda x: [v for v in set(x)], X)
    refused("a key must be a number", lambda x: {"a": x}, X)
