// How the list schedule shares the items of a call over lists among its blocks.
//
// Each block takes one tile of one item. The items' addresses travel in the kernel's arguments, so a launch
// holds as many as fit there: 31 of AdamW's.
#pragma once

#include "device/arguments.h"

namespace opsmith {

constexpr int kListThreads = 256, kListBatch = 4, kListTile = 4 * kListBatch * kListThreads;
constexpr int kMostListOperands = 16, kListWords = 220;

union ListWord {
    Index number;
    char* address;
};

struct ListMapping {
    // An item is its first block, its length, and an address for each of its distinct arrays.
    static constexpr int kFirstBlock = 0, kLength = 1, kAddresses = 2;

    ListWord words[kListWords];
    unsigned char word_of[kMostListOperands]; // within an item. A result shares the word of its old state.
    int items, item_words;
};

static_assert(sizeof(Arguments<ListMapping, kMostListOperands>) <= 4096);

} // namespace opsmith
