from hybrid.codegen.instructions.arithmetic import LOWERINGS
from hybrid.ir.intrinsics import INTRINSICS


def test_each_intrinsic_has_a_lowering():
    assert LOWERINGS.keys() == INTRINSICS.keys() - {"times"}  # which a derivative spells out before it is compiled
