// The length of a computed axis, in integers that refuse to overflow.
#pragma once

#include "host/api/call.h"

namespace opsmith {

// No device has the memory for a longer axis, nor the time to reduce it.
constexpr Index kLargestSize = Index{1} << 40;

struct SizeFault {
    const char* cause;
};

// Division rounds down and a remainder has the divisor's sign, as in Python.
struct Checked {
    Index value;

    constexpr Checked(Index value) : value(value) {}

    friend Checked operator+(Checked a, Checked b) {
        return checked(__builtin_add_overflow(a.value, b.value, &a.value), a);
    }
    friend Checked operator*(Checked a, Checked b) {
        return checked(__builtin_mul_overflow(a.value, b.value, &a.value), a);
    }
    friend Checked operator-(Checked a, Checked b) {
        return checked(__builtin_sub_overflow(a.value, b.value, &a.value), a);
    }
    friend Checked operator%(Checked a, Checked b) {
        if (b.value == 0) throw SizeFault{"divides by 0"};
        const Index rest = b.value == -1 ? 0 : a.value % b.value;
        return rest != 0 && (rest < 0) != (b.value < 0) ? rest + b.value : rest;
    }
    friend Checked operator/(Checked a, Checked b) {
        const Index rest = (a % b).value;
        if (b.value == -1) return 0 - a;
        return a.value / b.value - (rest != 0 && (a.value < 0) != (b.value < 0));
    }
    friend Checked operator<(Checked a, Checked b) { return a.value < b.value; }
    friend Checked operator<=(Checked a, Checked b) { return a.value <= b.value; }
    friend Checked operator==(Checked a, Checked b) { return a.value == b.value; }
    friend Checked min(Checked a, Checked b) { return a.value < b.value ? a : b; }
    friend Checked max(Checked a, Checked b) { return a.value < b.value ? b : a; }
    friend Checked abs(Checked a) { return a.value < 0 ? 0 - a : a; }
    friend Checked pow(Checked a, Checked exponent) {
        Checked power = 1;
        for (Index i = 0; i < exponent.value; ++i) power = power * a;
        return power;
    }
    explicit operator bool() const { return value != 0; }

  private:
    static Checked checked(bool overflows, const Checked& result) {
        if (overflows) throw SizeFault{"is too large: it overflows 64-bit integers"};
        return result;
    }
};

// What a size is computed from. An axis's length is that of all its dimensions, unsplit and unclipped.
struct SizeTerms {
    const ParamValue* params;
    const Index* lengths;

    Checked param(int position) const { return params[position].integer; }
    Checked length(int axis) const { return lengths[axis]; }
};

} // namespace opsmith
