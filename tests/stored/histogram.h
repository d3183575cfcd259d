/* Written by hybrid, for C and C++. Do not edit. */
#ifndef HYBRID_KERNEL_histogram_H
#define HYBRID_KERNEL_histogram_H

#include <stdbool.h>
#include <stdint.h>

#if !defined(DLPACK_DLPACK_H_) && defined(__has_include)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The part of DLPack that is needed here. If you keep a dlpack.h elsewhere, include it first. */
#if !defined(DLPACK_DLPACK_H_) && !defined(HYBRID_ABI_VERSION)
typedef enum { kDLCPU = 1, kDLCUDA = 2 } DLDeviceType;
typedef enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBool = 6 } DLDataTypeCode;
typedef struct { DLDeviceType device_type; int32_t device_id; } DLDevice;
typedef struct { uint8_t code; uint8_t bits; uint16_t lanes; } DLDataType;
typedef struct {
    void *data;
    DLDevice device;
    int32_t ndim;
    DLDataType dtype;
    int64_t *shape;
    int64_t *strides; /* in elements; null means C order */
    uint64_t byte_offset;
} DLTensor;
typedef struct DLManagedTensor {
    DLTensor dl_tensor;
    void *manager_ctx;
    void (*deleter)(struct DLManagedTensor *self);
} DLManagedTensor;
#endif

#ifndef HYBRID_ABI_VERSION
#define HYBRID_ABI_VERSION 1

typedef enum {
    HYBRID_OK = 0,
    HYBRID_BAD_ARGUMENT = 1, /* found before the kernel ran: nothing was written */
    HYBRID_KERNEL_ERROR = 2, /* the Python function would have raised, as for an index out of bounds */
    HYBRID_NO_MEMORY = 3
} HybridStatus;

/* One for each call in progress. Passing null means the default threads and no message. */
typedef struct {
    int32_t threads;    /* in: the most threads to use, or 0 for one on each usable CPU */
    char message[1020]; /* out: what went wrong, or an empty string */
} HybridCall;

#elif HYBRID_ABI_VERSION != 1
#error "These kernels were exported for different versions of the C interface: export them again."
#endif

/*
 * histogram of originals.py, compiled for x86_64-unknown-linux-gnu (x86-64).
 * Link with histogram.o -lm -pthread.
 *
 *   values     int32[:], read, stride 1 on the last axis
 *   weights    float64[:], read, any strides
 *   bins       int64
 *   total      uint64[:], written, stride 1 on the last axis
 *   half       float16, as its bits
 *   normalise  bool
 *   result_0   float32[:], result
 *   result_1   float32, result
 *
 * Returns HYBRID_OK, or another status with the reason in call->message. Every tensor is checked for null,
 * device, rank, dtype, alignment and layout, and every index against its extent. All that is trusted is that
 * each pointer leads to the memory that it describes. After HYBRID_KERNEL_ERROR or HYBRID_NO_MEMORY, what
 * written tensors hold is unspecified.
 *
 * Arguments stay yours, and may overlap. On success you own each DLManagedTensor result: free it with
 * result->deleter(result), on any thread. A result that is a view of an argument points into that argument's
 * memory. On failure such results are null, and there is nothing to free.
 *
 * Any number of threads may call at once, and so may the child of a fork. Worker threads start on first need,
 * sleep when idle and never end: link a shared library that may be unloaded with -Wl,-z,nodelete.
 */
HybridStatus hybrid_histogram(
    const DLTensor *values,
    const DLTensor *weights,
    int64_t bins,
    const DLTensor *total,
    uint16_t half,
    bool normalise,
    DLManagedTensor **result_0,
    float *result_1,
    HybridCall *call);

#ifdef __cplusplus
}
#endif

#endif
