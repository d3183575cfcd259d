"""Arrays of records."""

import numpy as np

from tests.frontend.agreement import Cases, refused

case = Cases()
PACKED = np.dtype(
    [("flag", "?"), ("mass", "f8"), ("name", "S3"), ("at", "f4", 3), ("cell", [("i", "i2"), ("j", "u1")])]
)
BODIES = np.zeros(70, PACKED)
BODIES["mass"], BODIES["flag"], BODIES["name"] = np.arange(70), np.arange(70) % 3 == 0, b"abc"


@case(BODIES)
@case(BODIES[::-2])
def fields(bodies):
    for i, body in enumerate(bodies):
        body["mass"] += 0.5
        body["at"][i % 3] = body["mass"]
        bodies[i]["cell"]["i"] = i * body["flag"]
    bodies["at"] *= bodies["mass"][:, None]
    return bodies["mass"], bodies[-1]["at"], bodies.shape, len(bodies[3:])


@case(BODIES)
def whole_records(bodies):
    out = np.zeros(4, PACKED)
    out[0], out[1:3] = bodies[5], bodies[7:9]
    bodies[np.array([1, 2])] = out[:2]
    return out, bodies[bodies["flag"]], bodies[4], bodies[::9].copy(), np.zeros_like(bodies)


@case(np.rec.fromarrays([np.arange(4), np.ones(4)], names="k,x"))
def attributes(table):
    for i in range(len(table)):
        table[i].x += table[i].k
    table[0] = (7, 0.25)
    return table.x.sum()


@case(BODIES[3])
def one_record(body):
    body["mass"] *= 2


@case(BODIES, 70, raises=IndexError)
def out_of_range(bodies, i):
    return bodies[i]["mass"]


test_as_in_python = case.test()


def test_a_field_that_is_missing_or_no_number_is_refused():
    refused("no field `speed`", lambda bodies: bodies["speed"], BODIES)
    refused("cannot use the field `name`", lambda bodies: bodies[0]["name"], BODIES)
