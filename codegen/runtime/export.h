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
