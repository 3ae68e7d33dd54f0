#include "status.h"

#include <stdarg.h>
#include <stdio.h>

#include <new>

#include "host/launch/problem.h"

namespace opsmith {
namespace {

constexpr int kMessageBytes = 1024;
thread_local char last_error[kMessageBytes];

miopenStatus_t keep(miopenStatus_t status, const char* function, const char* cause) {
    snprintf(last_error, sizeof last_error, "%s: %s", function, cause);
    return status;
}

Failure failure(miopenStatus_t status, const char* format, va_list values) {
    char cause[kMessageBytes];
    vsnprintf(cause, sizeof cause, format, values);
    return Failure(static_cast<Failure::Status>(status), cause);
}

} // namespace

void fail(miopenStatus_t status, const char* format, ...) {
    va_list values;
    va_start(values, format);
    Failure error = failure(status, format, values);
    va_end(values);
    throw error;
}

void refuse(const char* format, ...) {
    va_list values;
    va_start(values, format);
    Failure error = failure(miopenStatusBadParm, format, values);
    va_end(values);
    throw error;
}

void unsupported(DType dtype) { refuse("element type %d is not supported here", static_cast<int>(dtype)); }

miopenStatus_t report_failure(const char* function) noexcept {
    try {
        throw;
    } catch (const Failure& error) {
        return keep(static_cast<miopenStatus_t>(error.status), function, error.what());
    } catch (const std::bad_alloc&) {
        return keep(miopenStatusAllocFailed, function, "out of host memory");
    } catch (const std::exception& error) {
        return keep(miopenStatusInternalError, function, error.what());
    } catch (...) {
        return keep(miopenStatusUnknownError, function, "unknown exception");
    }
}

} // namespace opsmith

const char* opsmithGetLastError(void) { return opsmith::last_error; }

const char* miopenGetErrorString(miopenStatus_t error) {
    static constexpr const char* kNames[] = {"miopenStatusSuccess",        "miopenStatusNotInitialized",
                                             "miopenStatusInvalidValue",   "miopenStatusBadParm",
                                             "miopenStatusAllocFailed",    "miopenStatusInternalError",
                                             "miopenStatusNotImplemented", "miopenStatusUnknownError",
                                             "miopenStatusUnsupportedOp",  "miopenStatusGpuOperationsSkipped",
                                             "miopenStatusVersionMismatch"};
    const unsigned number = opsmith::number_of(error);
    return number < std::size(kNames) ? kNames[number] : "Unknown error status";
}

miopenStatus_t miopenGetVersion(size_t* major, size_t* minor, size_t* patch) {
    if (major) *major = 3;
    if (minor) *minor = 3;
    if (patch) *patch = 0;
    return miopenStatusSuccess;
}
