// What a tensor descriptor holds.
#pragma once

#include <stdint.h>

#include <vector>

#include "api.h"

struct miopenTensorDescriptor {
    int dtype = miopenFloat;
    int vector_length = 1; // elements at each index: more than 1 in the vector layouts
    std::vector<int64_t> dims, strides;
};
