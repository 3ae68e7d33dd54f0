/* A libamdhip64 with two cards, whose memory is the host's. It counts launches and runs no kernel. */
#include <stdlib.h>
#include <string.h>

enum { kSuccess = 0, kOutOfMemory = 2, kNoDevice = 100 };
enum { kPropertiesBytes = 1472, kArchOffset = 1160 }; /* hipDeviceProp_tR0600 */

int cards = 2, current, allocations, live_allocations, launches;

int hipGetDeviceCount(int* count) { return (*count = cards) ? kSuccess : kNoDevice; }
int hipGetDevice(int* ordinal) { return *ordinal = current, kSuccess; }
int hipSetDevice(int ordinal) { return current = ordinal, kSuccess; }

int hipGetDevicePropertiesR0600(char* properties, int ordinal) {
    memset(properties, 0, kPropertiesBytes);
    strcpy(properties, ordinal ? "Radeon RX 7900 XTX" : "Instinct MI210");
    strcpy(properties + kArchOffset, ordinal ? "gfx1100" : "gfx90a:sramecc+:xnack-");
    return kSuccess;
}

int hipMalloc(void** pointer, size_t bytes) {
    if (bytes > 1 << 24 || posix_memalign(pointer, 256, bytes)) return kOutOfMemory;
    memset(*pointer, 0xff, bytes);
    return ++allocations, ++live_allocations, kSuccess;
}

int hipFree(void* pointer) { return free(pointer), --live_allocations, kSuccess; }
int hipMemcpy(void* to, const void* from, size_t bytes) { return memmove(to, from, bytes), kSuccess; }
int hipMemsetAsync(void* to, int byte, size_t bytes, void* stream) { return memset(to, byte, bytes), kSuccess; }

/* The rest serves a library that was built for AMD. The numbers are those of hipDeviceAttribute_t. */
int hipDeviceGetAttribute(int* value, int which) {
    *value = which == 87 ? 64 : which == 74 ? 65536 : which == 57 ? 2048 : 104;
    return kSuccess;
}

int hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks) { return *blocks = 2, kSuccess; }
int hipLaunchKernel(void) { return ++launches, kSuccess; }
const char* hipGetErrorString(void) { return "out of memory"; }

#define SUCCEEDS(name) \
    long name(void) { return kSuccess; }
SUCCEEDS(hipGetLastError)
SUCCEEDS(hipEventCreate)
SUCCEEDS(hipEventDestroy)
SUCCEEDS(hipEventRecord)
SUCCEEDS(hipEventSynchronize)
SUCCEEDS(hipEventElapsedTime)
SUCCEEDS(__hipRegisterFatBinary)
SUCCEEDS(__hipRegisterFunction)
SUCCEEDS(__hipUnregisterFatBinary)
SUCCEEDS(__hipPopCallConfiguration)
