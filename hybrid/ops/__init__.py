"""Ready operators. Each is a short kernel behind a function that checks its arguments: copy one to change it."""

from hybrid.ops.convolution import conv2d
from hybrid.ops.cumulative import cummax, cumprod, cumsum
from hybrid.ops.gathers import gather, gather_nd, take
from hybrid.ops.padding import pad
from hybrid.ops.patches import col2im, im2col
from hybrid.ops.pooling import sparse_pool
from hybrid.ops.rulebooks import rulebook
from hybrid.ops.scatters import scatter, scatter_argmax, scatter_nd
from hybrid.ops.sparse import sparse_conv, sparse_conv_backward, to_dense
from hybrid.ops.voxels import voxelize

__all__ = [
    "col2im",
    "conv2d",
    "cummax",
    "cumprod",
    "cumsum",
    "gather",
    "gather_nd",
    "im2col",
    "pad",
    "rulebook",
    "scatter",
    "scatter_argmax",
    "scatter_nd",
    "sparse_conv",
    "sparse_conv_backward",
    "sparse_pool",
    "take",
    "to_dense",
    "voxelize",
]
