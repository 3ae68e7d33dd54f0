// What the host knows of an element type.
#pragma once

#include "element_types.h"

namespace opsmith {

struct TypeInfo {
    const char* name;
    int bytes;
};

// Ends every dispatch on a type, so that none has a default.
[[noreturn]] void unsupported(DType dtype);

inline TypeInfo type_info(DType dtype) {
    switch (static_cast<int>(dtype)) {
#define OPSMITH_CASE(type, name, bytes, Storage)                                                             \
    case int(DType::type): return {name, bytes};
        OPSMITH_FLOAT_TYPES(OPSMITH_CASE)
        OPSMITH_BYTE_FLOAT_TYPES(OPSMITH_CASE)
        OPSMITH_INTEGER_TYPES(OPSMITH_CASE)
#undef OPSMITH_CASE
    case int(DType::none): return {"undescribed", 1}; // or an index, whose offsets are its values
    default: unsupported(dtype);
    }
}

inline bool is_integer(DType dtype) {
#define OPSMITH_IS(type, ...) dtype == DType::type ||
    return OPSMITH_INTEGER_TYPES(OPSMITH_IS) false;
#undef OPSMITH_IS
}

inline const char* type_name(DType dtype) { return type_info(dtype).name; }
inline int element_bytes(DType dtype) { return type_info(dtype).bytes; }

} // namespace opsmith
