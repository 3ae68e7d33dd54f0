// Chooses the batch of the direct and window schedules (mapping.h).
#include <algorithm>
#include <cstdint>
#include <numeric>

#include "chunks.h"
#include "host/launch/specialise.h"
#include "mapping.h"

namespace opsmith {
namespace {

// Of all a thread's stages. More take long to compile, and single loads far apart are slow.
constexpr Index kMostChunkedTaps = 256, kMostSingleTaps = 64;
// nvcc leaves a larger loop rolled, and so cannot drop the taps that never count.
constexpr Index kMostUnrolled = 72;
// Neighbouring threads do not read neighbours where a window runs along memory.
constexpr Index kLongestWindowAlongMemory = 16;

bool has_windows(const Job& job) { return job.kernel.facts.sums > job.kernel.facts.row_results; }

class DirectCall {
    const Job& job;
    const Layout& layout;
    const Layout::Dim* dims[kMaxDims]; // in the mapping's order
    int rank = 0;
    Arguments<DirectMapping> arguments;
    DirectMapping& mapping = arguments.mapping;

    bool is_dense(int i) const {
        Index stride = 1;
        for (int dim = 0; dim < mapping.spread; stride *= dims[dim++]->size) {
            if (dims[dim]->strides[i] != stride) return false;
        }
        return true;
    }

    // A dense operand has chunks even where they wrap.
    bool is_dense_in_chunks(const Batch& batch, int i) const {
        Index offsets = 0;
        for (int dim = mapping.spread; dim < rank; ++dim) offsets |= dims[dim]->strides[i];
        return mapping.dense >> i & 1 && batch.is_aligned(i, offsets, batch.length);
    }

    bool is_small(int i) const {
        return !layout.arrays[i].data ||
               std::any_of(dims, dims + rank, [&](auto dim) { return !dim->strides[i]; });
    }

    Grid grid() const {
        return {unsigned(ceil_div(mapping.places, Index(mapping.batch.length) * kDirectThreads)),
                kDirectThreads, 0, 1};
    }

  public:
    explicit DirectCall(const Job& job) : job(job), layout(job.layout) {
        static const Layout::Dim one_place = {1, true, {}};
        job.prepare(arguments);
        for (const bool is_spread : {true, false}) {
            for (int dim = 0; dim < layout.rank; ++dim) {
                if ((layout.dims[dim].kept || !has_windows(job)) == is_spread)
                    dims[rank++] = layout.dims + dim;
            }
            if (rank == 0) dims[rank++] = &one_place;
            if (is_spread) mapping.spread = rank;
        }
        for (int dim = 0; dim < rank; ++dim) {
            mapping.dims[dim] = extent_of(dim + 1 == mapping.spread ? 1 : dims[dim]->size);
            for (int i = 0; i < layout.count; ++i) arguments.operands[i].strides[dim] = dims[dim]->strides[i];
        }
        mapping.window_rank = rank - mapping.spread;
        mapping.window = has_windows(job) ? int(layout.columns) : 1;
        mapping.places = has_windows(job) ? layout.rows : layout.rows * layout.columns;
        for (int i = 0; i < layout.count; ++i) mapping.dense |= unsigned(is_dense(i)) << i;
    }

    // Returns whether all tables are read in chunks.
    bool set_batch(Index length) {
        const Batch batch = {job, *dims[0], length};
        mapping.batch = batch.mapping(arguments.scalars);
        mapping.run = int(std::gcd(dims[0]->size, length));
        mapping.is_in_one_row = mapping.run == length && !dims[0]->kept;
        if (mapping.spread > 1) mapping.dims[0] = extent_of(dims[0]->size / mapping.run);
        for (int i = 0; i < layout.count; ++i)
            mapping.batch.chunked |= unsigned(is_dense_in_chunks(batch, i)) << i;
        mapping.batch.twos &= ~mapping.batch.chunked;
        return batch.reads_all_tables_in_chunks();
    }

    void fit_batch_to_window() {
        const Index threads = job.how.device.compute_units * job.how.device.threads_per_unit / 4,
                    taps = mapping.window * job.kernel.facts.stages;
        for (Index batch = kLongestBatch; batch > 1; batch /= 2) {
            if (mapping.places % batch || mapping.places / batch < threads) continue;
            if (batch * mapping.window > kMostUnrolled) continue;
            if (batch * taps <= (set_batch(batch) ? kMostChunkedTaps : kMostSingleTaps)) return;
        }
        set_batch(1);
    }

    // Whether each array that varies along a batch has it in one piece, or is small enough for the cache.
    bool moves_chunks() const {
        for (int i = 0; i < layout.count; ++i) {
            if (!is_small(i) && !(mapping.batch.chunked >> i & 1)) return false;
        }
        // Half a chunk of one input is too little for a thread to have under way.
        const bool joins_halves = job.kernel.facts.full_count() == 1 &&
                                  mapping.run == kShortestChunkedBatch &&
                                  mapping.places % mapping.batch.length == 0;
        return mapping.run == mapping.batch.length || joins_halves;
    }

    // Whether it gathers dense results from runs that lie otherwise. A tile would write those one at a time.
    bool realigns_runs() const {
        bool is_any_askew = false;
        for (int i = 0; i < layout.count; ++i) {
            if (is_small(i) || (mapping.batch.chunked & mapping.dense) >> i & 1) continue;
            if (i >= job.kernel.facts.results || dims[0]->strides[i] != 1) return false;
            is_any_askew |= !(mapping.batch.chunked >> i & 1);
        }
        return is_any_askew && mapping.places % mapping.batch.length == 0;
    }

    bool fit_batch_to_runs() {
        const Index longest = kChunkBytes / element_bytes(job.dtype);
        set_batch(longest);
        if (moves_chunks() || realigns_runs()) return true;
        if (longest <= kShortestChunkedBatch) return false;
        set_batch(kShortestChunkedBatch);
        return moves_chunks();
    }

    bool start_specialised(KernelAddress address) const {
        return FixedWords(job, arguments).keep_live(mapping.places).start(address, grid(), true);
    }
    void start(KernelAddress address) const { job.start(address, grid(), &arguments); }
};

Refusal check_places(const Job& job) {
    const Layout& layout = job.layout;
    if (layout.columns == 0) return "the tensors are empty";
    if (layout.rows * (has_windows(job) ? 1 : layout.columns) > INT32_MAX - kLongestBatch * kDirectThreads)
        return "a result has 2^31 elements or more";
    if (has_windows(job) &&
        layout.columns > (layout.dims[0].kept ? kLongestWindow : kLongestWindowAlongMemory))
        return "the window is too long for one thread";
    return nullptr;
}

Refusal launch_direct(const Job& job, KernelAddress address) {
    const Facts& facts = job.kernel.facts;
    if (!may_specialise(job)) return "the call is not specialised";
    if (const Refusal refusal = check_places(job)) return refusal;
    DirectCall call(job);
    if (has_windows(job)) {
        call.fit_batch_to_window();
    } else {
        if (job.layout.dims[0].kept && facts.row_integers > facts.row_reals)
            return "neighbours in memory do not share their rows' values";
        if (!call.fit_batch_to_runs()) return "its tensors do not lie alike in aligned chunks";
    }
    return call.start_specialised(address) ? nullptr : "the call is not specialised";
}

Refusal launch_window(const Job& job, KernelAddress address) {
    if (const Refusal refusal = check_places(job)) return refusal;
    DirectCall call(job);
    call.set_batch(1);
    call.start(address);
    return nullptr;
}

size_t no_direct_scratch(const Facts&, DType, Index, Index, const Device&) { return 0; }

} // namespace

namespace schedules {
extern const Schedule direct = {"direct", launch_direct, no_direct_scratch};
extern const Schedule window = {"window", launch_window, no_direct_scratch};
} // namespace schedules

} // namespace opsmith
