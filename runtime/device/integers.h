// Integer arithmetic, and the way that integers take through schedules that know only `Real`.
#pragma once

#include "specialised.h"

namespace opsmith {

struct Integers {
    static OPSMITH_DEVICE Index select(bool condition, Index chosen, Index otherwise) {
        return condition ? chosen : otherwise;
    }
    static OPSMITH_DEVICE Index abs(Index x) { return x < 0 ? -x : x; }
    static OPSMITH_DEVICE Index max(Index a, Index b) { return a > b ? a : b; }
    static OPSMITH_DEVICE Index min(Index a, Index b) { return a < b ? a : b; }
    static OPSMITH_DEVICE Index clamp(Index x, Index least, Index largest) {
        if (least != int(least) || largest != int(largest)) return min(max(x, least), largest);
        // So the compiler sees that the result has 32 bits, and where x has too.
        const int held = x == int(x) ? int(x) : x < 0 ? int(least) : int(largest);
        return held < int(least) ? int(least) : held > int(largest) ? int(largest) : held;
    }

    static OPSMITH_DEVICE Index floor(Index x) { return x; }
    static OPSMITH_DEVICE Index ceil(Index x) { return x; }
    static OPSMITH_DEVICE Index round(Index x) { return x; }
    static OPSMITH_DEVICE Index trunc(Index x) { return x; }

    static OPSMITH_DEVICE bool is_power_of_two(Index x) { return x > 0 && x == int(x) && !(x & (x - 1)); }

    // Both give 0 for a divisor of 0. That, and the least integer over -1, would trap on a CPU.
    static OPSMITH_DEVICE Index floor_divide(Index a, Index b) {
        if (b == 0 || b == -1) return Index((unsigned long long)a * b);
        if (is_power_of_two(b)) return a >> lowest_bit(unsigned(b));
        return a / b - (a % b != 0 && (a ^ b) < 0);
    }
    static OPSMITH_DEVICE Index remainder(Index a, Index b) {
        if (is_power_of_two(b)) return a & (b - 1);
        const Index rest = b == 0 || b == -1 ? 0 : a % b;
        return rest != 0 && (rest ^ b) < 0 ? rest + b : rest;
    }

    static OPSMITH_DEVICE Index power(Index x, int exponent) {
        Index product = x;
        OPSMITH_EACH(i, exponent - 1) product *= x;
        return product;
    }

    // Towards 0 and into the range. NaN gives 0.
    template <class Real> static OPSMITH_DEVICE Index truncate(Real x, Index least, Index largest) {
#if defined(OPSMITH_NVIDIA)
        // The card's conversion of a float saturates, and gives 0 for NaN.
        if (sizeof(Real) == 4 && least == int(least) && largest == int(largest))
            return ::min(::max(__float2int_rz(x), int(least)), int(largest));
#endif
        if (x >= Real(largest)) return largest;
        if (x <= Real(least)) return least;
        // A card converts to 32 bits much faster than to 64.
        return x != x ? 0 : largest >> 31 ? Index(x) : int(x);
    }

    // The bits of a float hold an integer of up to 32 bits, and those of a double any.
    template <class Real> static OPSMITH_DEVICE Real pack(Index x) {
        if constexpr (sizeof(Real) == 4)
            return bit_cast<float>(int(x));
        else
            return bit_cast<double>(x);
    }
    static OPSMITH_DEVICE Index unpack(float bits) { return bit_cast<int>(bits); }
    static OPSMITH_DEVICE Index unpack(double bits) { return bit_cast<Index>(bits); }
};

} // namespace opsmith
