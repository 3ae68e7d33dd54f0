// What a miopenHandle_t points to.
#pragma once

#include "api.h"
#include "host/targets/target.h"
#include "scratch.h"

struct miopenHandle {
    explicit miopenHandle(void* stream) : device(opsmith::current_device()), stream(stream) {}
    miopenHandle(const miopenHandle&) = delete;
    ~miopenHandle();

    void enable_profiling(bool enable);
    void start_timing();
    void stop_timing();
    float latest_milliseconds() const;

    const opsmith::Device device;
    void* stream;
    opsmith::HandleScratch scratch;

  private:
    bool profiling_ = false, timed_ = false;
    opsmith::Event start_ = nullptr, stop_ = nullptr;
};
