// A specialised kernel is compiled for one call's arguments, so that its sizes, strides, types and mapping
// are constants. OPSMITH_FIXED_WORDS holds those arguments (host/launch/specialise.h).
//
// Addresses and most params are *live*: they differ between calls of the same shapes, and are read from
// the arguments of the launch. In place of an address, the fixed words have its place in its chunk.
#pragma once

#include "arguments.h"
#include "platform.h"

namespace opsmith {

#if defined(OPSMITH_FIXED_WORDS)

constexpr bool kSpecialised = true;
// For a loop over the arguments: a general kernel has no room for its turns, and here they fold away.
#define OPSMITH_FOLDED OPSMITH_UNROLL

#if !defined(OPSMITH_EMULATOR)
__device__
#endif
    constexpr Word kFixedWords[] = {OPSMITH_FIXED_WORDS};

OPSMITH_DEVICE const Scalar* fixed(const Scalar*) { return reinterpret_cast<const Scalar*>(kFixedWords); }

// An int of the mapping as a constant expression.
#define OPSMITH_FIXED_INT(Mapping, field)                                                                    \
    int(kFixedWords[kMaxScalars * sizeof(Scalar) / 8 + __builtin_offsetof(Mapping, field) / 8] >>            \
        __builtin_offsetof(Mapping, field) % 8 * 8)

// The same for a count. A schedule's class is also instantiated beside another's kernel, whose words mean
// something else, so any number above `most` gives 1. So does a general kernel.
#define OPSMITH_FIXED_UP_TO(most, Mapping, field)                                                            \
    (OPSMITH_FIXED_INT(Mapping, field) - 1u < (most) ? OPSMITH_FIXED_INT(Mapping, field) : 1)

// The compiler cannot know whether a live address is null, so a left-out operand gets a type of its own.
constexpr DType kLeftOut = DType(-2);
OPSMITH_DEVICE bool is_given(const Operand& operand) { return int(operand.dtype) >= 0; }

// It leads straight to the fixed words, so they fold before any loop is unrolled.
template <class Given> struct ArgumentsPointer {
    const Given* launched;

    OPSMITH_DEVICE explicit ArgumentsPointer(const Given* launched) : launched(launched) {}
    OPSMITH_DEVICE const Given* operator->() const { return reinterpret_cast<const Given*>(kFixedWords); }
    OPSMITH_DEVICE const Given& operator*() const { return *operator->(); }
};
template <class Given> OPSMITH_DEVICE void reread_into(ArgumentsPointer<Given>&) {}
template <class Given> OPSMITH_DEVICE const Given& live(ArgumentsPointer<Given> arguments) {
    return *arguments.launched;
}

template <class Given> OPSMITH_DEVICE Operand operand_of(ArgumentsPointer<Given> arguments, int i) {
    const Operand& own = arguments->operands[i];
    const DType dtype = own.data || own.dtype == DType::none ? own.dtype : kLeftOut;
    return {live(arguments).operands[i].data, dtype, own.fill, {}, own.alpha, own.beta};
}

struct OperandPointer {
    Operand own;

    OPSMITH_DEVICE const Operand* operator->() const { return &own; }
    OPSMITH_DEVICE const Operand& operator*() const { return own; }
};
OPSMITH_DEVICE OperandPointer pointer_to(const Operand& operand) { return {operand}; }

#else

constexpr bool kSpecialised = false;
#define OPSMITH_FOLDED OPSMITH_ROLLED
#define OPSMITH_FIXED_UP_TO(most, Mapping, field) 1

OPSMITH_DEVICE const Scalar* fixed(const Scalar* scalars) { return scalars; }

OPSMITH_DEVICE bool is_given(const Operand& operand) { return operand.data; }

template <class Given> using ArgumentsPointer = const Given*;
template <class Given> OPSMITH_DEVICE const Given& live(const Given* arguments) { return *arguments; }

// For access to its elements. Its strides are to be read from `arguments`.
template <class Given> OPSMITH_DEVICE const Operand& operand_of(const Given* arguments, int i) {
    return arguments->operands[i];
}

using OperandPointer = const Operand*;
OPSMITH_DEVICE OperandPointer pointer_to(const Operand& operand) { return &operand; }

#endif

// A general kernel is short of registers, so it works out again what follows from this value.
OPSMITH_DEVICE int afresh(int value) { return kSpecialised ? value : opaque(value); }

// Keeps a value, and all that follows from it, from filling AMD's few scalar registers through a loop.
OPSMITH_DEVICE int in_each_lane(int value) { return kOnNvidia ? value : afresh(value); }

// As OPSMITH_EACH, but unrolled before nvcc looks for constants.
template <int... kNumbers> struct Numbers {
    template <class Visit> static OPSMITH_DEVICE void visit([[maybe_unused]] Visit& one) {
        (one(kNumbers), ...);
    }
};
template <int kCount, int... kLater> struct NumbersBelow : NumbersBelow<kCount - 1, kCount - 1, kLater...> {};
template <int... kLater> struct NumbersBelow<0, kLater...> : Numbers<kLater...> {};
template <int kCount, class Visit> OPSMITH_DEVICE void for_each(Visit visit) {
    NumbersBelow<kCount>::visit(visit);
}

// Calls `visit` with the number of each bit that is set, all of which are below kCount.
template <int kCount, class Visit> OPSMITH_DEVICE void for_each_bit(unsigned bits, Visit visit) {
    if constexpr (kSpecialised) {
        for_each<kCount>([&](int i) OPSMITH_INLINE {
            if (bits >> i & 1) visit(i);
        });
    } else {
        OPSMITH_ROLLED for (; bits; bits &= bits - 1) visit(lowest_bit(bits));
    }
}

} // namespace opsmith
