/* The one calling convention behind every entry point, and the one that the Python bindings use.
   It is internal: a library and its bindings are always generated together. */
#ifndef OPSMITH_HOST_CALL_H
#define OPSMITH_HOST_CALL_H

#include <stddef.h>
#include <stdint.h>

#include "host/targets/target.h"
#include "type_info.h"

namespace opsmith {

struct TensorArgument {
    void* data;  /* null for a tensor that is described but left out */
    DType dtype; /* DType::none for a tensor that is not even described */
    int32_t rank;
    const int64_t* dims;
    const int64_t* strides; /* in elements; zero and negative strides are allowed on inputs */
    double alpha, beta;     /* a result is written as alpha * result + beta * old */
};

/* `real` for float and double params, `integer` for the rest. */
union ParamValue {
    double real;
    int64_t integer;
};

/* Launch choices that `opsmith bench --tune` searches. Zero keeps the default. */
struct LaunchChoice {
    int32_t block_threads;
    int32_t grid_waves;
    int32_t prefetch_rows;
    int32_t row_lanes;
};

constexpr int kMaxRank = 64;

/* `length` is tensors[slot].dims[dim] * times / over, or just `times` where slot is -1. With that origin, a
   caller whose sizes are symbolic can ask with example values. Where slot is kComputed, the computed size of
   the axis stands for that of a tensor. */
constexpr int kComputed = -2;
struct Dimension {
    int64_t length, stride;
    int64_t times, over;
    int32_t axis; /* position in Variant.axes; -1 for a constant length */
    int32_t slot, dim;
};

struct Description {
    DType dtype;
    int32_t rank;
    Dimension dims[kMaxRank];
};

struct ShapeQuery {
    uint64_t unwanted;    /* a bit for each slot whose result will be left out */
    int32_t wide_outputs; /* makes the reduced outputs of a 16-bit call float32, as its statistics are */
    Description* tensors; /* one for each slot; those that the variant lacks are left alone */
    Description* axes;    /* one for each of Variant.axes, which gets the whole axis's dimensions */
};

/* What a kernel is to its pass, where it is not one of the steps. */
constexpr int kFused = -1, kFold = -2;

/* Hears of each schedule that a kernel is offered to, and then of its refusal or of its launches. */
struct Trace {
    const Device* device; /* to plan for; null for the handle's */
    void (*offered)(int step, const char* schedule);
    void (*refused)(const char* reason);
    void (*launched)(const Grid* grid, bool holds_rows);
};

/* A kernel that was compiled for one launch's arguments. It lies in another library, which launches it. */
struct Specialised {
    KernelAddress address;
    decltype(&launch_kernel) launch;
};

/* `find` compiles a kernel for these fixed words (device/specialised.h), or gives null. */
struct Specialiser {
    int64_t fewest_elements;
    const Specialised* (*find)(const char* kernel, unsigned threads, const unsigned long long* words,
                               int count);
};

enum class Pass : int32_t { forward, backward };

struct Call {
    Pass pass;
    int32_t variant;               /* position in Spec.variants */
    const TensorArgument* tensors; /* one for each of Spec.slots */
    const ParamValue* params;      /* one for each of Spec.params */
    void* workspace;
    size_t workspace_bytes;
    size_t* workspace_wanted;       /* if set, the call only reports its workspace size here */
    const LaunchChoice* choice;     /* null but for tuning */
    const ShapeQuery* shape_query;  /* if set, the call only describes its tensors, and needs no handle */
    const Trace* trace;             /* if set, the call launches nothing */
    size_t list_length;             /* if not 0, `tensors` has a row of slots for each of so many items */
    const Specialiser* specialiser; /* null for a caller without a compiler */
};

} // namespace opsmith

#endif
