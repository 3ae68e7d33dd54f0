// The floats of 8 and 4 bits, and rounding to any format. Narrowing rounds to nearest even, holds a value to
// the largest finite one, and keeps NaN. A card's own conversions give the same bits as the portable ones.
#pragma once

#include "formats.h"

namespace opsmith {

// The codes that are no numbers.
enum class Specials {
    ieee,          // the highest exponent has the infinities and NaNs
    all_ones,      // only the highest magnitude is NaN
    negative_zero, // only the code of -0 is NaN
    none,
};

template <int kExponentBits, int kFractionBits, int kBias, Specials kSpecials> struct NarrowFloat {
    using Bits = unsigned char;
    static constexpr unsigned kSign = 1u << (kExponentBits + kFractionBits);
    static constexpr unsigned kNan = kSpecials == Specials::negative_zero ? kSign : kSign - 1;
    static constexpr unsigned kLargest =
        kSign - 1 - (kSpecials == Specials::ieee ? 1u << kFractionBits : kSpecials == Specials::all_ones);

    static OPSMITH_DEVICE float largest() { return normal(kLargest); }

    static OPSMITH_DEVICE float widen(unsigned bits) {
        const unsigned code = bits & (kSign - 1);
        float size = code >> kFractionBits ? normal(code) : float(code) * power_of_two(kLastPlace);
        if (kSpecials == Specials::ieee && code == kLargest + 1)
            size = bit_cast<float>(0x7f800000u);
        else if (code > kLargest || (kSpecials == Specials::negative_zero && bits == kNan))
            size = bit_cast<float>(0x7fc00000u);
        return bits & kSign ? -size : size;
    }

    static OPSMITH_DEVICE unsigned narrow(float value) {
        const unsigned given = bit_cast<unsigned>(value) & 0x7fffffff, top = bit_cast<unsigned>(largest());
        const unsigned size = given < top ? given : top;
        // Beside `rounder` a float's last place is a subnormal's, so the addition does the rounding.
        const float rounder = power_of_two(kLastPlace + 23);
        const unsigned code =
            size < bit_cast<unsigned>(normal(1u << kFractionBits))
                ? bit_cast<unsigned>(bit_cast<float>(size) + rounder) - bit_cast<unsigned>(rounder)
                : (size - kRebias + (1u << (kDropped - 1)) - 1 + (size >> kDropped & 1)) >> kDropped;
        const bool has_sign = bit_cast<int>(value) < 0 && (code || kSpecials != Specials::negative_zero);
        return value != value ? kNan : has_sign ? code | kSign : code;
    }

    static OPSMITH_DEVICE unsigned narrow_two(float low, float high) {
        return narrow(low) | narrow(high) << 8;
    }

    // As widen(narrow(value)), but it keeps a NaN that the format lacks.
    static OPSMITH_DEVICE float nearest(float value) {
        const float given = __builtin_fabsf(value), size = given > largest() ? largest() : given;
        const unsigned power = bit_cast<unsigned>(size) & 0x7f800000, least = kRebias + (1u << 23);
        const float rounder = bit_cast<float>((power > least ? power : least) + (kDropped << 23));
        const float rounded = __builtin_copysignf(size + rounder - rounder, value);
        return kSpecials == Specials::negative_zero && rounded == 0 ? 0 : rounded;
    }

  private:
    static constexpr int kDropped = 23 - kFractionBits, kLastPlace = 1 - kBias - kFractionBits;
    static constexpr unsigned kRebias = unsigned(127 - kBias) << 23;

    static OPSMITH_DEVICE float normal(unsigned code) {
        return bit_cast<float>((code << kDropped) + kRebias);
    }
    static OPSMITH_DEVICE float power_of_two(int exponent) { return bit_cast<float>((exponent + 127) << 23); }
};

// The card's own conversions, for the pair of formats that it has: E4M3 if `kIsE4M3`, and otherwise E5M2.
template <class Portable, bool kIsE4M3> struct InHardware : Portable {
#if __CUDA_ARCH__ >= 890
    static OPSMITH_DEVICE float widen(unsigned bits) {
        unsigned halves = bits << 8; // an E5M2 is the high byte of a float16
        if constexpr (kIsE4M3) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"((unsigned short)bits));
        return Float16::widen(halves);
    }
    static OPSMITH_DEVICE unsigned narrow_two(float low, float high) {
        unsigned short bits;
        if constexpr (kIsE4M3)
            asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
        else
            asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
        return bits;
    }
    static OPSMITH_DEVICE unsigned narrow(float value) { return narrow_two(value, 0); }
    static OPSMITH_DEVICE float nearest(float value) { return widen(narrow(value)); }
#elif defined(__gfx942__) || defined(__gfx950__)
    static OPSMITH_DEVICE float widen(unsigned bits) {
        return kIsE4M3 ? __builtin_amdgcn_cvt_f32_fp8(bits, 0) : __builtin_amdgcn_cvt_f32_bf8(bits, 0);
    }
    // The instruction does not saturate, and the median that does so for it loses a NaN.
    static OPSMITH_DEVICE unsigned narrow_two(float low, float high) {
        const float top = Portable::largest();
        const float a = __builtin_amdgcn_fmed3f(low, -top, top), b = __builtin_amdgcn_fmed3f(high, -top, top);
        const unsigned bits = kIsE4M3 ? __builtin_amdgcn_cvt_pk_fp8_f32(a, b, 0, false)
                                      : __builtin_amdgcn_cvt_pk_bf8_f32(a, b, 0, false);
        return (low != low ? Portable::kNan : bits & 0xff) |
               (high != high ? Portable::kNan << 8 : bits & 0xff00);
    }
    static OPSMITH_DEVICE unsigned narrow(float value) { return narrow_two(value, 0) & 0xff; }
    static OPSMITH_DEVICE float nearest(float value) { return widen(narrow(value)); }
#endif
};

// MI300 has the `fnuz` pair, and other cards the other pair or none.
template <class Portable, bool> using InSoftware = Portable;
#if defined(__gfx942__)
template <class Portable, bool kIsE4M3> using Standard = InSoftware<Portable, kIsE4M3>;
template <class Portable, bool kIsE4M3> using Fnuz = InHardware<Portable, kIsE4M3>;
#else
template <class Portable, bool kIsE4M3> using Standard = InHardware<Portable, kIsE4M3>;
template <class Portable, bool kIsE4M3> using Fnuz = InSoftware<Portable, kIsE4M3>;
#endif

struct Float8E4M3 : Standard<NarrowFloat<4, 3, 7, Specials::all_ones>, true> {
    static constexpr DType kDType = DType::float8_e4m3fn;
};
struct Float8E5M2 : Standard<NarrowFloat<5, 2, 15, Specials::ieee>, false> {
    static constexpr DType kDType = DType::float8_e5m2;
};
struct Float8E4M3Fnuz : Fnuz<NarrowFloat<4, 3, 8, Specials::negative_zero>, true> {
    static constexpr DType kDType = DType::float8_e4m3fnuz;
};
struct Float8E5M2Fnuz : Fnuz<NarrowFloat<5, 2, 16, Specials::negative_zero>, false> {
    static constexpr DType kDType = DType::float8_e5m2fnuz;
};
struct Float4E2M1 : NarrowFloat<2, 1, 1, Specials::none> {};

// The powers of two from 2^-127 to 2^127. It has no sign and no 0, and a tie goes up.
struct Float8E8M0 {
    using Bits = unsigned char;
    static constexpr DType kDType = DType::float8_e8m0fnu;
    static OPSMITH_DEVICE float widen(unsigned bits) {
        return bit_cast<float>(bits << 23 | (bits == 0 || bits == 0xff) << 22);
    }
    static OPSMITH_DEVICE unsigned narrow(float value) {
        const unsigned size = bit_cast<unsigned>(value) & 0x7fffffff;
        const unsigned code = size < 0x600000 ? 0 : (size + 0x400000) >> 23; // 2^-127 is a subnormal float
        return value != value ? 0xff : code < 0xfe ? code : 0xfe;
    }
    static OPSMITH_DEVICE unsigned narrow_two(float low, float high) {
        return narrow(low) | narrow(high) << 8;
    }
    static OPSMITH_DEVICE float nearest(float value) { return widen(narrow(value)); }
};

// A float that any narrower format rounds as it would round the value itself: an inexact one is made odd.
OPSMITH_DEVICE float on_the_way_down(float value) { return value; }
OPSMITH_DEVICE float on_the_way_down(double value) {
    const float nearest = float(value);
    const bool is_outward = value < 0 ? nearest < value : nearest > value;
    return bit_cast<float>((bit_cast<unsigned>(nearest) - is_outward) | (nearest != value));
}

// The nearest value of a format that is narrower than a float.
template <class Format, class Real> OPSMITH_DEVICE Real nearest_in(Real value) {
    const float single = on_the_way_down(value);
    if constexpr (kElementBytes<Format> == 2)
        return Format::widen(narrow_one<Format>(single));
    else
        return Format::nearest(single);
}

} // namespace opsmith
