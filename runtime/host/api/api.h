/* The part of the C API that every library has: statuses, handles and tensor descriptors. */
#ifndef MIOPEN_GUARD_CORE_API_H
#define MIOPEN_GUARD_CORE_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef MIOPEN_EXPORT
#define MIOPEN_EXPORT __attribute__((visibility("default")))
#endif

/** A stream: `hipStream_t` or `cudaStream_t` where the platform is known, else a pointer for either. */
#if defined(__HIP_PLATFORM_AMD__) || defined(__HIP_PLATFORM_HCC__) || defined(__HIP__)
typedef struct ihipStream_t* miopenAcceleratorQueue_t;
#elif defined(__HIP_PLATFORM_NVIDIA__) || defined(__CUDACC__) || defined(CUDART_VERSION)
typedef struct CUstream_st* miopenAcceleratorQueue_t;
#else
typedef void* miopenAcceleratorQueue_t;
#endif

/** A device and a stream. One thread at a time may use a handle. */
typedef struct miopenHandle* miopenHandle_t;

/** A tensor's type, lengths and strides. */
typedef struct miopenTensorDescriptor* miopenTensorDescriptor_t;

/** What a call came to. After a failure, opsmithGetLastError() names the cause. */
typedef enum {
    miopenStatusSuccess = 0,
    miopenStatusNotInitialized = 1,
    miopenStatusInvalidValue = 2,
    miopenStatusBadParm = 3,
    miopenStatusAllocFailed = 4,
    miopenStatusInternalError = 5,
    miopenStatusNotImplemented = 6,
    miopenStatusUnknownError = 7,
    miopenStatusUnsupportedOp = 8,
    miopenStatusGpuOperationsSkipped = 9,
    miopenStatusVersionMismatch = 10
} miopenStatus_t;

/** Ops compute on half, bfloat16, float and double. Int8 also stands for one-byte types not listed. */
typedef enum {
    miopenHalf = 0,
    miopenFloat = 1,
    miopenInt32 = 2,
    miopenInt8 = 3,
    miopenBFloat16 = 5,
    miopenDouble = 6,
    miopenFloat8 = 7,
    miopenBFloat8 = 8,
    miopenInt64 = 9,
    miopenFloat8_fnuz = 7,
    miopenBFloat8_fnuz = 8
} miopenDataType_t;

/** Orders of dimensions in memory. The vector layouts (c4, c8) can be described, but no op takes them. */
typedef enum {
    miopenTensorNCHW = 0,
    miopenTensorNHWC = 1,
    miopenTensorCHWN = 2,
    miopenTensorNCHWc4 = 3,
    miopenTensorNCHWc8 = 4,
    miopenTensorCHWNc4 = 5,
    miopenTensorCHWNc8 = 6,
    miopenTensorNCDHW = 7,
    miopenTensorNDHWC = 8
} miopenTensorLayout_t;

typedef void* (*miopenAllocatorFunction)(void* context, size_t sizeBytes);
typedef void (*miopenDeallocatorFunction)(void* context, void* memory);

#ifdef __cplusplus
extern "C" {
#endif

/** The name of a status, such as "miopenStatusBadParm". */
MIOPEN_EXPORT const char* miopenGetErrorString(miopenStatus_t error);

/** Why this thread's latest failed call failed, or "" if none has. Its next failure replaces the text. */
MIOPEN_EXPORT const char* opsmithGetLastError(void);

/** The version of MIOpen whose API this library follows. Null outputs are skipped. */
MIOPEN_EXPORT miopenStatus_t miopenGetVersion(size_t* major, size_t* minor, size_t* patch);

/** Makes a handle for the current device and the null stream. */
MIOPEN_EXPORT miopenStatus_t miopenCreate(miopenHandle_t* handle);

/** Makes a handle for the current device. The stream is borrowed, and never destroyed. */
MIOPEN_EXPORT miopenStatus_t miopenCreateWithStream(miopenHandle_t* handle, miopenAcceleratorQueue_t stream);

/** Frees a handle. Like every Destroy, it accepts null. */
MIOPEN_EXPORT miopenStatus_t miopenDestroy(miopenHandle_t handle);

/** Chooses the stream on which the handle's ops are queued. They return without waiting. */
MIOPEN_EXPORT miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t streamID);

/** The stream on which the handle's ops are queued. */
MIOPEN_EXPORT miopenStatus_t miopenGetStream(miopenHandle_t handle, miopenAcceleratorQueue_t* streamID);

/** Sets where the handle gets its scratch memory. Without both functions, that is the GPU runtime. */
MIOPEN_EXPORT miopenStatus_t miopenSetAllocator(miopenHandle_t handle, miopenAllocatorFunction allocator,
                                                miopenDeallocatorFunction deallocator,
                                                void* allocatorContext);

/** Turns the timing of each op on or off. */
MIOPEN_EXPORT miopenStatus_t miopenEnableProfiling(miopenHandle_t handle, bool enable);

/** Waits for the latest op that was timed, and gives its milliseconds; 0 if there is none. */
MIOPEN_EXPORT miopenStatus_t miopenGetKernelTime(miopenHandle_t handle, float* time);

/** Makes a descriptor, which has rank 0 until it is set. */
MIOPEN_EXPORT miopenStatus_t miopenCreateTensorDescriptor(miopenTensorDescriptor_t* tensorDesc);

/** Frees a tensor descriptor. */
MIOPEN_EXPORT miopenStatus_t miopenDestroyTensorDescriptor(miopenTensorDescriptor_t tensorDesc);

/** Sets lengths and strides, which count elements and are positive. Null strides mean row-major. */
MIOPEN_EXPORT miopenStatus_t miopenSetTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                                       miopenDataType_t dataType, int nbDims,
                                                       const int* dimsA, const int* stridesA);

/** miopenSetTensorDescriptor(), for lengths and strides that an int cannot hold. */
MIOPEN_EXPORT miopenStatus_t miopenSetTensorDescriptorV2(miopenTensorDescriptor_t tensorDesc,
                                                         miopenDataType_t dataType, int nbDims,
                                                         const size_t* dimsA, const size_t* stridesA);

/** Describes a row-major tensor of rank 4. */
MIOPEN_EXPORT miopenStatus_t miopenSet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                                         miopenDataType_t dataType, int n, int c, int h,
                                                         int w);

/** Describes a tensor of rank 4 with the given strides. */
MIOPEN_EXPORT miopenStatus_t miopenSet4dTensorDescriptorEx(miopenTensorDescriptor_t tensorDesc,
                                                           miopenDataType_t dataType, int n, int c, int h,
                                                           int w, int nStride, int cStride, int hStride,
                                                           int wStride);

/** Takes the lengths in N, C, (D,) H, W order, and lets the layout choose the strides. */
MIOPEN_EXPORT miopenStatus_t miopenSetNdTensorDescriptorWithLayout(miopenTensorDescriptor_t tensorDesc,
                                                                   miopenDataType_t dataType,
                                                                   miopenTensorLayout_t tensorLayout,
                                                                   const int* lens, int num_lens);

/** Has no effect: only MIOpen's convolutions read the cast type. */
MIOPEN_EXPORT miopenStatus_t miopenSetTensorCastType(miopenTensorDescriptor_t tensorDesc,
                                                     miopenDataType_t cast_type);

/** Gives the rank. */
MIOPEN_EXPORT miopenStatus_t miopenGetTensorDescriptorSize(miopenTensorDescriptor_t tensorDesc, int* size);

/** Gives the type, and a length and a stride for each dimension. Null outputs are skipped. */
MIOPEN_EXPORT miopenStatus_t miopenGetTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                                       miopenDataType_t* dataType, int* dimsA, int* stridesA);

/** Gives the type, lengths and strides of a tensor of rank 4. No output may be null. */
MIOPEN_EXPORT miopenStatus_t miopenGet4dTensorDescriptor(miopenTensorDescriptor_t tensorDesc,
                                                         miopenDataType_t* dataType, int* n, int* c, int* h,
                                                         int* w, int* nStride, int* cStride, int* hStride,
                                                         int* wStride);

/** Gives the bytes from the first element to the end of the last, gaps included. */
MIOPEN_EXPORT miopenStatus_t miopenGetTensorNumBytes(miopenTensorDescriptor_t tensorDesc, size_t* numBytes);

#ifdef __cplusplus
}
#endif

#endif
