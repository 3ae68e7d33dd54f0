// How a failure becomes a status and a message, so that no exception leaves the library.
#pragma once

#include <string.h>

#include "api.h"

namespace opsmith {

[[noreturn, gnu::cold, gnu::format(printf, 2, 3)]] void fail(miopenStatus_t status, const char* format, ...);

// Fails with miopenStatusBadParm.
[[noreturn, gnu::cold, gnu::format(printf, 1, 2)]] void refuse(const char* format, ...);

// Keeps the message of the exception that is being handled, and gives its status.
miopenStatus_t report_failure(const char* function) noexcept;

template <class Body> miopenStatus_t guarded(const char* function, Body body) {
    try {
        body();
        return miopenStatusSuccess;
    } catch (...) {
        return report_failure(function);
    }
}

template <class T> T& deref(T* pointer, const char* name) {
    if (!pointer) refuse("%s is null", name);
    return *pointer;
}

template <class T, class... Arguments> void create(T** result, const char* name, Arguments... arguments) {
    T*& made = deref(result, name); // first, so that a refusal leaks nothing
    made = new T(arguments...);
}

// A C caller may pass any int as an enum, and C++ may not load such a value as one.
template <class Enum> int number_of(const Enum& value) {
    static_assert(sizeof(Enum) == sizeof(int));
    int number;
    memcpy(&number, &value, sizeof number);
    return number;
}

} // namespace opsmith
