// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): a draw depends on its element, not on the launch.
#pragma once

#include "platform.h"

namespace opsmith {

// Word `element % 4` of the block whose key is `seed` and whose counter is (element / 4, offset).
OPSMITH_DEVICE unsigned philox_word(unsigned long long seed, unsigned long long offset,
                                    unsigned long long element) {
    unsigned key_low = unsigned(seed), key_high = unsigned(seed >> 32);
    unsigned a = unsigned(element >> 2), b = unsigned(element >> 34);
    unsigned c = unsigned(offset), d = unsigned(offset >> 32);
    OPSMITH_EACH(round, 10) {
        const unsigned long long first = 0xD2511F53ull * a, second = 0xCD9E8D57ull * c;
        a = unsigned(second >> 32) ^ b ^ key_low;
        b = unsigned(second);
        c = unsigned(first >> 32) ^ d ^ key_high;
        d = unsigned(first);
        key_low += 0x9E3779B9u;
        key_high += 0xBB67AE85u;
    }
    return element & 2 ? (element & 1 ? d : c) : (element & 1 ? b : a);
}

} // namespace opsmith
