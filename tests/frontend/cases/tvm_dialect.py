"""Kernels in the manner of TVM's hybrid scripts, which import no keyword."""

# ruff: noqa: F821

import numpy as np

import hybrid
from hybrid import script


def _random(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


@hybrid.script
def valid_counts(data, score_threshold, id_index, score_index, one, batch_size, num_anchors):
    """Moves the valid boxes to the top."""
    box_data_length = data.shape[2]
    valid_count = output_tensor((batch_size,), "int32")
    out_tensor = output_tensor((batch_size, num_anchors, box_data_length), data.dtype)
    out_indices = output_tensor((batch_size, num_anchors), "int32")
    for i in parallel(batch_size):
        valid_count[i] = 0
        for j in range(num_anchors):
            score = data[i, j, score_index]
            if score > score_threshold and (id_index < 0 or data[i, j, id_index] >= 0):
                for k in range(box_data_length):
                    out_tensor[i, valid_count[i], k] = data[i, j, k]
                out_indices[i, valid_count[i]] = j
                valid_count[i] += 1
            if j >= valid_count[i]:
                for k in range(box_data_length):
                    out_tensor[i, j, k] = -one
                out_indices[i, j] = -1
    return valid_count, out_tensor, out_indices


def valid_counts_args():
    return _random(2, 9, 6), np.array(0.5, np.float32), -1, 1, np.float32(1), 2, 9


@hybrid.script
def suppress(boxes, order, max_output_size, iou_threshold, force_suppress, zero, one):
    batch_size, num_anchors = boxes.shape[0], boxes.shape[1]
    output = output_tensor((batch_size, num_anchors, boxes.shape[2]), boxes.dtype)
    for i in range(batch_size):
        for j in parallel(num_anchors):
            for k in range(boxes.shape[2]):
                output[i, j, k] = boxes[i, order[i, j], k]
        num_valid_boxes = 0
        for j in range(num_anchors):
            if num_valid_boxes == max_output_size:
                for k in range(boxes.shape[2]):
                    output[i, j, k] = -one
            elif output[i, j, 1] > 0:
                is_valid_box = 1
                a_l = min(output[i, j, 2], output[i, j, 3])
                a_r = max(output[i, j, 2], output[i, j, 3])
                for k in range(j):
                    check_iou = 0
                    if is_valid_box == 1 and output[i, k, 1] > 0:
                        if force_suppress:  # noqa: SIM114
                            check_iou = 1
                        elif output[i, j, 0] == output[i, k, 0]:
                            check_iou = 1
                    if check_iou > 0:
                        b_l = min(output[i, k, 2], output[i, k, 3])
                        b_r = max(output[i, k, 2], output[i, k, 3])
                        area = max(zero, min(a_r, b_r) - max(a_l, b_l))
                        u = (a_r - a_l) + (b_r - b_l) - area
                        iou = zero if u <= zero else area / u
                        if iou >= iou_threshold:
                            is_valid_box = 0
                if is_valid_box == 0:
                    output[i, j, 1] = -one
                else:
                    num_valid_boxes += 1
    return output


def suppress_args():
    boxes = _random(2, 12, 4)
    return boxes, np.argsort(-boxes[:, :, 1]).astype(np.int32), 4, 0.3, True, np.float32(0), np.float32(1)


@script
def prior_boxes(data, sizes, ratios, steps):
    in_height, in_width = data.shape[2], data.shape[3]
    per_cell = len(sizes) + len(ratios) - 1
    output = output_tensor((1, in_height * in_width * per_cell, 2), "float32")
    steps_h = steps[0] * 1.0 if steps[0] > 0 else 1.0 / in_height
    for i in parallel(in_height):
        center_h = (i + 0.5) * steps_h
        for j in range(in_width):
            for k in const_range(per_cell):
                if k < len(sizes):
                    h = sizes[k] / 2.0
                else:
                    h = float32(sizes[0]) / sqrt(ratios[k - len(sizes) + 1] * 1.0) / 2.0
                count = (i * in_width + j) * per_cell + k
                output[0, count, 0] = center_h - h
                output[0, count, 1] = center_h + h
    return output


def prior_boxes_args():
    return _random(1, 1, 4, 3), (0.5, 0.25), (1, 2, 0.5), [-1, -1]


@script
def strided_slice_shape(data_shape, begin, end, strides, slice_mode):
    ndim = data_shape.shape[0]
    out = output_tensor((ndim,), "int64")
    for i in const_range(ndim):
        dim_size = int64(data_shape[i])
        cbegin, cend, cstride = int64(0), dim_size, int64(1)
        if len(strides) > i:
            cstride = int64(strides[i])
        if len(begin) > i:
            cbegin = int64(begin[i])
        elif cstride < 0:
            cbegin = dim_size
        if len(end) <= i:
            if cstride < 0:
                cend = int64(0)
        elif slice_mode != "end":
            cend = dim_size if end[i] < 0 else cbegin + int64(end[i])
        else:
            cend = int64(end[i])
        assert cstride != 0, "Strides can't be zero."
        out[i] = int64(ceil_div(abs(cend - cbegin), abs(cstride)))
    return out


def strided_slice_shape_args():
    return np.array([5, 8, 9]), [1, 2], (4,), [], "size"


@script
def concatenate_shape(inputs, axis):
    ndim = inputs[0].shape[0]
    out = output_tensor((ndim,), "int64")
    for i in const_range(ndim):
        if i != axis:
            out[i] = inputs[0][i]
            for j in const_range(1, len(inputs)):
                assert out[i] == inputs[j][i], "Dims mismatch in the inputs of concatenate."
        else:
            out[i] = int64(0)
            for j in const_range(len(inputs)):
                out[i] += inputs[j][i]
    return out


def concatenate_shape_args():
    return [np.array([2, 3]), np.array([2, 5], np.int32), np.array([2, 1])], 1


@script
def broadcast_shape(x, y, ndim):
    out = output_tensor((ndim,), "int64")
    if len(x.shape) == 0:
        for i in const_range(ndim):
            out[i] = y[i]
    else:
        ndim1, ndim2 = x.shape[0], y.shape[0]
        for i in const_range(1, min(ndim1, ndim2) + 1):
            if x[ndim1 - i] == y[ndim2 - i] or x[ndim1 - i] == 1:
                out[ndim - i] = y[ndim2 - i]
            else:
                assert y[ndim2 - i] == 1, "Incompatible broadcast type %s and %s" % (x[ndim1 - i], y[ndim2 - i])  # noqa: UP031
                out[ndim - i] = x[ndim1 - i]
        for i in const_range(min(ndim1, ndim2) + 1, ndim + 1):
            out[ndim - i] = x[ndim1 - i] if ndim1 >= ndim2 else y[ndim2 - i]
    return out


def broadcast_shape_args():
    return np.array([7, 1, 4]), np.array([3, 1]), 3


@script
def shape_of(data, axes):
    out = output_tensor((len(data.shape) + len(axes),), "int64")
    for i in const_range(len(data.shape)):
        out[i] = int64(data.shape[i])
    for i in const_range(len(axes)):
        out[len(data.shape) + i] = data.shape[axes[i]]
    return out


def shape_of_args():
    return _random(2, 3, 4), [2, -3]


@script
def argwhere(condition):
    count = 0
    for i in range(condition.shape[0]):
        for j in range(condition.shape[1]):
            if condition[i, j] != 0:
                count += 1
    a = output_tensor((count, 2), "int32")
    valid_index = 0
    for i in range(condition.shape[0]):
        for j in range(condition.shape[1]):
            if condition[i, j] != 0:
                a[valid_index, 0] = i
                a[valid_index, 1] = j
                valid_index += 1
    return a


def argwhere_args():
    return (_random(4, 5) > 0.5,)


@script
def csr_transpose(data, indices, indptr, columns):
    out_data = output_tensor(data.shape, data.dtype)
    out_indices = output_tensor(indices.shape, indices.dtype)
    out_indptr = output_tensor((columns[()] + 1,), indptr.dtype)
    for k in serial(data.shape[0]):
        out_indptr[indices[k] + 1] += 1
    for column in serial(columns):
        out_indptr[column + 1] += out_indptr[column]
    cursor = allocate((columns,), "int32", "local")
    for row in serial(indptr.shape[0] - 1):
        for k in serial(indptr[row], indptr[row + 1]):
            at = out_indptr[indices[k]] + cursor[indices[k]]
            out_data[at], out_indices[at] = data[k], row
            cursor[indices[k]] += 1
    return out_data, out_indices, out_indptr


def csr_transpose_args():
    return _random(5), np.array([0, 2, 1, 0, 2], np.int32), np.array([0, 2, 2, 5], np.int32), np.array(3)


@script
def _squares(a):
    b = output_tensor(a.shape, a.dtype)
    m = max_num_threads(True)
    for i in bind("threadIdx.x", m):
        for j in bind("blockIdx.x", ceil_div(a.shape[0], m)):
            if likely(j * m + i < a.shape[0]):
                b[j * m + i] = a[j * m + i] * a[j * m + i]
    return b


@script
def pooled_squares(a):
    squares = _squares(a)
    out = output_tensor((a.shape[0] // 4,), "float32")
    for i in range(out.shape[0]):
        window = allocate((4,), "float32", "shared")
        best = ninf("float32")
        for k in vectorize(4):
            window[k] += rsqrt(squares[4 * i + k]) + round(a[i]) + popcount(uint32(i))
        for k in unroll(4):
            best = max(best, window[k])
        out[i] = min(best, inf(a.dtype))
    return out


def pooled_squares_args():
    return (_random(22),)
