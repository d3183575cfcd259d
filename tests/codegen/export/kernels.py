"""What the tests export."""

import numpy as np

from hybrid import Const, hybrid, output_tensor

WEIGHTS = np.array([0.25, 9.0, 0.5, 9.0, 0.125], np.float32)[::2]
BIAS = 0.1
TOTALS = np.zeros(1)


@hybrid
def pad(x, out, margin):
    for n in range(x.shape[0]):
        for c in range(x.shape[1]):
            for h in range(x.shape[2] + 2 * margin):
                for w in range(x.shape[3] + 2 * margin):
                    inside = margin <= h < x.shape[2] + margin and margin <= w < x.shape[3] + margin
                    out[n, c, h, w] = x[n, c, h - margin, w - margin] if inside else 0


@hybrid
def scatter(values, index, size, stride):
    out = output_tensor((size, values.shape[1]), values.dtype)
    for i in range(values.shape[0]):
        for f in range(values.shape[1]):
            out[index[i] * stride, f] += values[i, f] * WEIGHTS[i % 3] + BIAS
    return out


@hybrid
def pieces(x, scale, negate, default):
    if scale > 100:
        raise ValueError(f"{scale} is over 100% ({negate}, {default})")
    half = (x * (-scale if negate else scale)).astype(np.float16)
    return half, half[::-1], x[1:], half[0], default - 1


@hybrid
def power(base, exponent):
    """The runtime has a function of this name."""
    return base**exponent


def twice(value):
    doubled = 2 * value  # in the helper
    return doubled


@hybrid(debug=True)
def debugged(x):
    for i in range(x.shape[0]):
        x[i] = twice(x[i])  # in the kernel


@hybrid
def shifted(x, bits: Const):
    return x << bits


@hybrid
def unrolled(x):
    return sum(tuple(x[i] for i in range(x.shape[0])))


@hybrid
def talkative(x):
    print(x)


@hybrid
def remembering(x):
    TOTALS[0] += x
