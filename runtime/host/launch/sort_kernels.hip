// A stable merge sort. A thread sorts its batch in registers, a block merges batches in shared memory, and
// further launches merge the blocks' pieces. Each finds its part of a merge by a binary search (merge path).
#include "device/access.h"
#include "sort_mapping.h"

namespace opsmith {

template <class Word> constexpr Word kLargestWord = Word(~0ull >> (65 - 8 * sizeof(Word)));

// An integer that compares as the float with these bits does.
template <class Word> OPSMITH_DEVICE Word key_of_real(Word bits) {
    constexpr Word kInfinity = Word(sizeof(Word) == 4 ? 0x7f800000ll : 0x7ffll << 52);
    const Word size = bits & kLargestWord<Word>;
    return size > kInfinity ? kLargestWord<Word> : bits < 0 ? -size : size;
}

// How many of a merge's first `count` keys come from the run [start, middle), and not from [middle, end).
template <class Number, class Key>
OPSMITH_DEVICE Number taken_from_first(Number start, Number middle, Number end, Number count, Key key) {
    Number least = count > end - middle ? count - (end - middle) : 0;
    Number most = count < middle - start ? count : middle - start;
    OPSMITH_ROLLED while (least < most) {
        const Number guess = least + (most - least) / 2;
        if (key(start + guess) >= key(middle + (count - 1 - guess)))
            least = guess + 1;
        else
            most = guess;
    }
    return least;
}

// A block's keys in shared memory, each with the place that it had at first, and this thread's batch of them.
template <class Word> struct SortTile {
    Word keys[kSortBatch];
    int origins[kSortBatch];

    static OPSMITH_DEVICE int first() { return threadIdx.x * kSortBatch; }
    static OPSMITH_DEVICE Word& key(int place) {
        return reinterpret_cast<Word*>(shared_memory())[sort_seat(place)];
    }
    static OPSMITH_DEVICE int& origin(int place) {
        return reinterpret_cast<int*>(&key(blockDim.x * kSortBatch))[sort_seat(place)];
    }

    // Swaps of neighbours keep ties in order.
    OPSMITH_DEVICE void sort_batch() {
        OPSMITH_EACH(k, kSortBatch) keys[k] = key(first() + k), origins[k] = first() + k;
        OPSMITH_EACH(round, kSortBatch) {
            OPSMITH_EACH(k, kSortBatch - 1) {
                if ((k + round) % 2) continue;
                const Word a = keys[k], b = keys[k + 1];
                const int of_a = origins[k], of_b = origins[k + 1];
                keys[k] = a < b ? b : a, keys[k + 1] = a < b ? a : b;
                origins[k] = a < b ? of_b : of_a, origins[k + 1] = a < b ? of_a : of_b;
            }
        }
    }

    // Takes this thread's batch of the merge of [start, middle) and [middle, end).
    OPSMITH_DEVICE void merge(int start, int middle, int end) {
        const int count = (first() < end ? first() : end) - start;
        int a = start + taken_from_first(start, middle, end, count,
                                         [](int place) OPSMITH_INLINE { return key(place); });
        int b = middle + count - (a - start);
        OPSMITH_EACH(k, kSortBatch) {
            const int in_a = a < middle ? a : start, in_b = b < end ? b : start;
            const Word of_a = key(in_a), of_b = key(in_b);
            const bool takes_a = b >= end || (a < middle && of_a >= of_b);
            keys[k] = takes_a ? of_a : of_b, origins[k] = origin(takes_a ? in_a : in_b);
            a += takes_a, b += !takes_a;
        }
    }

    // All threads of the block call it together.
    OPSMITH_DEVICE void put_back() const {
        __syncthreads();
        OPSMITH_EACH(k, kSortBatch) key(first() + k) = keys[k], origin(first() + k) = origins[k];
        __syncthreads();
    }
};

template <class Word> OPSMITH_DEVICE void sort_pieces(const SortArguments& arguments) {
    const SortMapping& mapping = arguments.mapping;
    const Operand* const operands = arguments.operands;
    const Division<Index> block = divide(mapping.first_block + blockIdx.x, mapping.pieces);
    const int width = 1 << mapping.width_bits;
    const Index first_row = block.quotient * (blockDim.x * kSortBatch >> mapping.width_bits);
    const Index first_column = block.remainder * width;
    // Negative where the place is padding.
    const auto offset_of = [&](int place) OPSMITH_INLINE {
        const Index row = first_row + (place >> mapping.width_bits);
        const Index column = first_column + (place & (width - 1));
        return row < mapping.rows && column < mapping.columns ? row * mapping.columns + column : -1;
    };

    SortTile<Word> tile;
    OPSMITH_EACH(k, kSortBatch) {
        const Index offset = offset_of(k * blockDim.x + threadIdx.x);
        const Word word = at<Word>(operands[kKeysRead], offset < 0 ? offset_of(0) : offset);
        // Padding has the least key and comes last, so it stays last.
        tile.keys[k] = offset < 0 ? ~kLargestWord<Word> : mapping.integer_keys ? word : key_of_real(word);
    }
    OPSMITH_EACH(k, kSortBatch) tile.key(k * blockDim.x + threadIdx.x) = tile.keys[k];
    __syncthreads();
    tile.sort_batch();
    tile.put_back();
    OPSMITH_ROLLED for (int run = kSortBatch; run < width; run *= 2) {
        const int start = tile.first() & -(2 * run);
        tile.merge(start, start + run, start + 2 * run);
        tile.put_back();
    }
    OPSMITH_EACH(k, kSortBatch) {
        const int place = k * blockDim.x + threadIdx.x;
        const Index offset = offset_of(place);
        if (offset < 0) continue;
        if (mapping.integer_keys || mapping.pieces.size > 1)
            at<Word>(operands[kKeysWritten], offset) = tile.key(place);
        at<Word>(operands[kOrderWritten], offset) = Word(first_column + (tile.origin(place) & (width - 1)));
    }
}

template <class Word> OPSMITH_DEVICE void merge_runs(const SortArguments& arguments) {
    const SortMapping& mapping = arguments.mapping;
    const Operand* const operands = arguments.operands;
    const Division<Index> block = divide(mapping.first_block + blockIdx.x, mapping.pieces);
    // These count from the start of the array.
    const Index row = block.quotient * mapping.columns, row_end = row + mapping.columns;
    const Index first = row + block.remainder * kSortTile, start = row + ((first - row) & -(2 * mapping.run));
    const Index middle = Integers::min(start + mapping.run, row_end);
    const Index end = Integers::min(middle + mapping.run, row_end);
    const int count = int(Integers::min(kSortTile, end - first));

    Index* const bounds = reinterpret_cast<Index*>(shared_memory());
    if (threadIdx.x < 2) {
        const auto key = [&](Index offset) OPSMITH_INLINE { return at<Word>(operands[kKeysRead], offset); };
        bounds[threadIdx.x] = taken_from_first(start, middle, end, first - start + threadIdx.x * count, key);
    }
    __syncthreads();
    const Index a = start + bounds[0], b = middle + (first - a);
    const int from_a = int(bounds[1] - bounds[0]);
    __syncthreads();
    const auto offset_of = [&](int place)
                               OPSMITH_INLINE { return place < from_a ? a + place : b + place - from_a; };

    SortTile<Word> tile;
    OPSMITH_EACH(k, kSortBatch) {
        const int place = k * kSortThreads + threadIdx.x;
        tile.key(place) = at<Word>(operands[kKeysRead], offset_of(place < count ? place : 0));
        tile.origin(place) = place;
    }
    __syncthreads();
    tile.merge(0, from_a, count);
    tile.put_back();
    OPSMITH_EACH(k, kSortBatch) {
        const int place = k * kSortThreads + threadIdx.x;
        if (place >= count) continue;
        at<Word>(operands[kKeysWritten], first + place) = tile.key(place);
        at<Word>(operands[kOrderWritten], first + place) =
            at<Word>(operands[kOrderRead], offset_of(tile.origin(place)));
    }
}

// It has as many operands as this maths.
struct Sorting : Maths {
    static constexpr int kFull = 2, kResults = 2;
};

OPSMITH_KERNEL(sort_pieces_32, kSortThreads, Sorting, SortMapping, sort_pieces<int>)
OPSMITH_KERNEL(sort_pieces_64, kSortThreads, Sorting, SortMapping, sort_pieces<Index>)
OPSMITH_KERNEL(merge_runs_32, kSortThreads, Sorting, SortMapping, merge_runs<int>)
OPSMITH_KERNEL(merge_runs_64, kSortThreads, Sorting, SortMapping, merge_runs<Index>)

} // namespace opsmith

#if defined(OPSMITH_HOST_PASS)
#include "plan.h"

namespace opsmith {

KernelAddress sort_kernel(DType dtype, bool merges) {
    return ByType{nullptr, nullptr, merges ? kernel(merge_runs_32) : kernel(sort_pieces_32),
                  merges ? kernel(merge_runs_64) : kernel(sort_pieces_64)}[dtype];
}

} // namespace opsmith
#endif
