#include "handle.h"

#include "status.h"

using namespace opsmith;

miopenHandle::~miopenHandle() {
    if (start_) destroy_event(start_);
    if (stop_) destroy_event(stop_);
}

// The events are made here, so that an op never has to.
void miopenHandle::enable_profiling(bool enable) {
    if (enable && !start_) start_ = create_event();
    if (enable && !stop_) stop_ = create_event();
    profiling_ = enable;
}

void miopenHandle::start_timing() {
    if (!profiling_) return;
    timed_ = false;
    record_event(start_, stream);
}

void miopenHandle::stop_timing() {
    if (!profiling_) return;
    record_event(stop_, stream);
    timed_ = true;
}

float miopenHandle::latest_milliseconds() const { return timed_ ? elapsed_milliseconds(start_, stop_) : 0; }

miopenStatus_t miopenCreate(miopenHandle_t* handle) {
    return guarded(__func__, [&] { create(handle, "handle", nullptr); });
}

miopenStatus_t miopenCreateWithStream(miopenHandle_t* handle, miopenAcceleratorQueue_t stream) {
    return guarded(__func__, [&] { create(handle, "handle", stream); });
}

miopenStatus_t miopenDestroy(miopenHandle_t handle) {
    delete handle;
    return miopenStatusSuccess;
}

miopenStatus_t miopenSetStream(miopenHandle_t handle, miopenAcceleratorQueue_t streamID) {
    return guarded(__func__, [&] { deref(handle, "handle").stream = streamID; });
}

miopenStatus_t miopenGetStream(miopenHandle_t handle, miopenAcceleratorQueue_t* streamID) {
    return guarded(__func__, [&] {
        deref(streamID, "streamID") = static_cast<miopenAcceleratorQueue_t>(deref(handle, "handle").stream);
    });
}

miopenStatus_t miopenSetAllocator(miopenHandle_t handle, miopenAllocatorFunction allocator,
                                  miopenDeallocatorFunction deallocator, void* allocatorContext) {
    return guarded(__func__, [&] {
        auto& own = deref(handle, "handle").scratch.allocator;
        own = {};
        if (allocator && deallocator) own = {allocator, deallocator, allocatorContext};
    });
}

miopenStatus_t miopenEnableProfiling(miopenHandle_t handle, bool enable) {
    return guarded(__func__, [&] { deref(handle, "handle").enable_profiling(enable); });
}

miopenStatus_t miopenGetKernelTime(miopenHandle_t handle, float* time) {
    return guarded(__func__, [&] { deref(time, "time") = deref(handle, "handle").latest_milliseconds(); });
}
