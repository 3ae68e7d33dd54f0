// Element types, as the host and the kernels both name them. hipRTC has no standard headers.
#pragma once

namespace opsmith {

using Index = long long;

// The values are those of miopenDataType_t, which has no bool.
enum class DType : int {
    none = -1,
    float16 = 0,
    float32 = 1,
    int32 = 2,
    int8 = 3,
    bfloat16 = 5,
    float64 = 6,
    int64 = 9,
    boolean = 64,
};

} // namespace opsmith
