"""The tables of NumPy's ziggurats: 256 layers of equal area under a density, of which the first has the tail."""

from __future__ import annotations

import base64
import zlib
from decimal import Context as Arithmetic
from decimal import Decimal, localcontext
from functools import cache
from typing import Any

import numpy as np

from hybrid.base import probes
from hybrid.frontend.state.context import Context
from hybrid.frontend.state.registry import primitive
from hybrid.frontend.state.values import Value, pack, python_value

# Where the tail begins, the area of a layer, and the bits in a float64's draw.
_SHAPES = {
    "normal": ("3.6541528853610087963519472518", "0.004928673233974654931590913431847", 52),
    "exponential": ("7.6971174701310497140446280481", "0.003949659822581557219977571956518", 53),
}
NORMAL_TAIL, EXPONENTIAL_TAIL = (float(tail) for tail, _, _ in _SHAPES.values())
# By how many units of the last place NumPy's entries exceed the exact ones: int16[density, is float32, table, layer].
_EXCESS = (
    "c-rk(OK%i03{K{?w1D6j_jmS&kPrv%W$7*x<3}9Z*=Y|*94g{Z$t2Fi{_JEV&ze&D3P0fr1ppgP6SNUY#yRz*m$7L@NKayWQe6e75gUG;{OBl$mE"
    "76sZ9&H_+K&Drhv*@{;zMJO409KAv>78*X8DC2$SfbQ7weH1>2iqtr3@cs&mxID&hP+_@CClXcf=3G6W)e1{AxJYo}eqwb?v$K^1Lvvh)ZqPI=jF"
    "QzXNt|0-I4^5T^Gi4JM`DTU)WQ-vw?Z?v87=S9$hUMEY~q`)uFGlxD_+xV@e6+&rVm#e4MjBM1MzK__~{49ZYOr?jQDVrfr<Y5kgwSNGmhV<s%z7"
    "B^ZC?3f3g&78Rt;vHh+r!?ZZb$-@neQDm**H$Cb_m#`Uu}|%Ul<(r6D|^=5-1GR<n9jUkvN$)3nV%D%!;be}zKbi~qT<dW@f*2upkDmkWB;MzQ~H"
    "Q_pYCex<Z;8%f^U<ph4=1YH*I3>8STvc=4af0hZ<o27vyrrMyz)JCh3cv(vTrTh79>Xg=%(R_4}%WbfwiCTAjqPtVX@mAtlr;zK2$GL07lQKC8)k"
    "PjFL#nJ3w)QK+`KO3x~&SWOkMI4zDo2mbE}!Vb7$>~*nri?PHU`AXFPd6e4s`LUBJaK!2;-~RLpjQc-i$dDmJhP+kDBL#mg0RJN2@MbEjKgh_e>;"
)


@cache
def _edges_and_heights(density: str) -> tuple[list[Decimal], list[Decimal]]:
    """From the top layer down, after the width that the lowest would have as a rectangle."""
    tail, area = map(Decimal, _SHAPES[density][:2])
    edges, heights = [tail], [(-tail * tail / 2 if density == "normal" else -tail).exp()]
    while len(edges) < 255:
        heights.append(heights[-1] + area / edges[-1])
        depth = -heights[-1].ln()
        edges.append((2 * depth).sqrt() if density == "normal" else depth)
    return [area / heights[0], *edges[::-1]], [Decimal(1), *heights[::-1]]


def _exact_tables(density: str, dtype: type) -> list[Any]:
    scale = 2 ** (23 if dtype is np.float32 else _SHAPES[density][2])
    with localcontext(Arithmetic(prec=32)):  # since the platform's logarithm may round either way
        edges, heights = _edges_and_heights(density)
        above = [edges[-1], Decimal(0), *edges[1:-1]]
        limits = [round(inner / edge * scale) for inner, edge in zip(above, edges, strict=True)]
        steps = [float(edge / scale) for edge in edges]
    return [np.array(limits, np.uint64), np.array(steps, dtype), np.array([*map(float, heights)], dtype)]


@cache
def tables(density: str, dtype: type) -> list[Any]:
    """For each layer: the draw below which it is under the curve, what a draw of 1 stands for, and its lower height."""
    excess = np.frombuffer(zlib.decompress(base64.b85decode(_EXCESS)), "<i2").reshape(2, 2, 3, 256)
    made = _exact_tables(density, dtype)
    for table, units in zip(made, excess[list(_SHAPES).index(density), int(dtype is np.float32)], strict=True):
        table.view(f"i{table.itemsize}")[:] += units
    return made


@primitive
def layers(cx: Context, density: Value, dtype: Value) -> Value:
    """The `tables`, as inputs of the kernel."""
    name = python_value(density)
    made = zip(("limits", "steps", "heights"), tables(name, python_value(dtype)), strict=True)
    return pack(*(cx.inputs.load(f"{name}_{role}", probes.Itself(table)) for role, table in made))
