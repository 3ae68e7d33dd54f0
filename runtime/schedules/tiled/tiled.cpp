// Decides how many blocks share the rows of a tiled kernel that do not stay on chip, and launches it.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "holding.h"
#include "host/launch/fold.h"
#include "host/launch/specialise.h"

namespace opsmith {
namespace {

// AMD needs blocks x threads to stay under 2^32.
constexpr Index kMostBlocks = Index(1) << 22;
// A share of a row leaves partial results, which should be few beside its elements.
constexpr Index kShortestShare = 256, kMostShares = 4096;
constexpr Index kUnalignedRunBytes = 7 * kLineBytes;

Index partial_bytes(const Facts& facts, DType dtype, Index rows, Index shares) {
    const Index values = facts.terms + facts.summary_values;
    return round_up(rows * (shares + 1) * values * element_bytes(arithmetic_of(dtype)), kWorkspaceAlignment);
}

// Enough for blocks of many rows each to fill the device several times over.
Index most_shares(Index rows, Index columns, const Device& device) {
    const Index threads = device.compute_units * device.threads_per_unit;
    return std::min({kMostShares, columns / kShortestShare, 2 * threads / std::max<Index>(rows, 1)});
}

size_t tiled_scratch_bytes(const Facts& facts, DType dtype, Index rows, Index columns, const Device& device) {
    const Index shares = most_shares(rows, columns, device);
    return (shares > 1 ? partial_bytes(facts, dtype, rows, shares) : 0) +
           partial_sum_bytes(facts.sum_count(), rows * columns / kElementsPerPartialSum);
}

// Of the leading operand. Dimensions that are shorter than half a line of memory lie within its runs.
bool has_aligned_runs(const Layout& layout, int size) {
    int first = 1;
    while (first < layout.rank && std::llabs(layout.dims[first].strides[layout.lead]) * size < kLineBytes / 2)
        ++first;
    return layout.lies_alike(layout.lead, -1, first, kChunkBytes / size);
}

class TiledCall : SizedTiling {
    const bool is_aligned;
    Scratch scratch;
    bool is_backwards = false;

    // A tile of many rows side by side may do so. One of fewer rows and more columns is then better.
    bool leaves_units_idle() const {
        const Index shares = std::max<Index>(most_shares(layout.rows, layout.columns, device), 1);
        return facts.stages > 0 && layout.dims[0].kept &&
               mapping.row_blocks.size * shares < 2 * device.compute_units;
    }

    // Shares the rows among enough blocks to fill the device several times over.
    void stream_rows() {
        // The ends of an unaligned run cost more than its middle, so such tiles are wider and larger.
        const bool is_wide =
            !is_aligned && (!steps_along_runs() || (facts.stages > 0 && facts.side_count() > 0));
        const Index run = !is_wide       ? (wants_overlap() ? 2 : 1) * kLineBytes
                          : facts.stages ? kUnalignedRunBytes / 2
                                         : kUnalignedRunBytes;
        const Index threads =
            (is_wide && device.async_copy) || !is_staged ? 2 * kUsualThreads : kUsualThreads;
        // A long row's reduction follows each thread's last step, so there should be many steps.
        const bool is_long = facts.stages > 0 && layout.columns > kShortestShare;
        // Three large tiles on a unit leave it idle for longer at the end of each sweep than six small ones.
        const Index parts = is_wide && device.async_copy && layout.dims[0].kept && facts.sweeps() > 1 ? 2 : 1;
        TileGoal tile = goal(is_long ? most_bytes_of_thread() / parts : bytes_of_thread(), threads, run,
                             facts.stages > 0 && !is_long);
        tile.may_overlap = !facts.repeats_work;
        cut(tile);
        if (leaves_units_idle()) {
            tile.whole_rows = true;
            if (!is_staged) tile.bytes *= kScalarSteps / tile.steps, tile.steps = kScalarSteps, tile.run /= 4;
            cut(tile);
        }
        share(facts.stages ? 1 : pieces, false);
        if (facts.stages == 0) return;
        const Index waves = job.how.choice->grid_waves > 0 ? job.how.choice->grid_waves : 6;
        const Index wanted = std::clamp<Index>(
            (waves * at_once() + mapping.row_blocks.size / 2) / mapping.row_blocks.size, 1, pieces);
        const Index in_cluster = is_staged ? std::min(kPortableCluster, device.max_cluster) : 1;
        Index apart = std::clamp<Index>(most_shares(layout.rows, layout.columns, device), 1, wanted);
        if (partial_bytes(facts, job.dtype, layout.rows, apart) > Index(scratch.bytes)) apart = 1;
        const bool clusters = in_cluster >= apart && in_cluster > 1;
        share(clusters ? std::min(wanted, in_cluster) : apart, clusters);
    }

    // Lays out one sum's partial results. Those of neighbouring threads are neighbours.
    Refusal place_sum(int i, Addends& fold) {
        Operand& partials = arguments.operands[i];
        const bool varies = mapping.varying >> i & 1;
        if (varies && (mapping.step_dim == 0 || dim(0).strides[i]))
            return "a sum varies along the steps and along the first dimension";
        if (varies && mapping.extents[0] % (1 << kSumLaneBits) && mapping.tiles[0].size > 1)
            return "a tile is too narrow for its sums";
        Index floats = 1;
        const auto add = [&](int place) {
            const Index size =
                place == mapping.step_dim && !varies
                    ? (facts.across_rows ? 1 : mapping.tiles[place].size * mapping.threads[place].size)
                : place == 0 && varies
                    ? ceil_div((mapping.tiles[0].size - 1) * mapping.extents[0] + mapping.last_extents[0],
                               1 << kSumLaneBits)
                    : dim(place).size;
            fold.add({size, partials.strides[place] = floats, dim(place).strides[i]});
            floats *= size;
        };
        if (varies) add(mapping.step_dim);
        for (int place = 0; place < mapping.rank; ++place) {
            if (!varies || place != mapping.step_dim) add(place);
        }
        if (floats > layout.rows * layout.columns / kElementsPerPartialSum ||
            !(partials.data = scratch.take(floats * sizeof(float))))
            return "there is no room for the partial sums";
        fold.source = {partials.data, DType::float32, 0, 1, 0}, fold.target = layout.arrays[i];
        return nullptr;
    }

    template <class Mapping> void start(const Arguments<Mapping>& given, bool holds_rows) const {
        start_either(job, address, grid, given, given.mapping.partials, holds_rows);
    }

    void launch_grid(int phase, bool combines) {
        mapping.phase = phase, mapping.combines = combines;
        const Index blocks = mapping.row_blocks.size * mapping.shares.size,
                    most = kMostBlocks / grid.cluster * grid.cluster;
        mapping.direction = is_backwards ? -1 : 1;
        for (Index done = 0; done < blocks; done += most) {
            mapping.first_block = int(is_backwards ? blocks - 1 - done : done);
            grid.blocks = unsigned(std::min(blocks - done, most));
            if (is_staged) {
                start(arguments, mapping.holds);
                continue;
            }
            Arguments<TileMapping> unstaged;
            unstaged.mapping = mapping;
            std::copy_n(arguments.scalars, job.scalars.count, unstaged.scalars);
            std::copy_n(arguments.operands, layout.count, unstaged.operands);
            start(unstaged, false);
        }
    }

    // Each launch starts where the one before it ended, since that part may still be in the cache.
    void launch_phases() {
        mapping.partial_shares = int(mapping.shares.size), mapping.rows = int(layout.rows);
        mapping.partials = scratch.take(partial_bytes(facts, job.dtype, layout.rows, mapping.shares.size));
        for (int stage = 0; stage < facts.stages; ++stage) {
            if (stage == facts.spared_stage) continue;
            launch_grid(stage, false);
            const StagedMapping sweeping = mapping;
            const Grid sweeping_grid = grid;
            cut_for_combining(mapping.partial_shares);
            launch_grid(stage, true);
            mapping = sweeping, grid = sweeping_grid, pieces = sweeping.pieces;
            is_backwards = !is_backwards;
        }
        if (!facts.writes_late()) return;
        mapping.shares = extent_of(pieces);
        launch_grid(facts.stages, false);
    }

  public:
    TiledCall(const Job& job, KernelAddress address, bool is_staged)
        : SizedTiling(job, address, is_staged),
          is_aligned(has_aligned_runs(layout, element_bytes(job.dtype))), scratch(job.scratch) {}

    Refusal run() {
        if (facts.across_rows) {
            if (step_count() == 1) return "the rows have one element";
            if (!hold_rows()) return "the rows that share a reduction do not fit on chip together";
        } else if (!is_staged || facts.sweeps() < 2 || !hold_rows()) {
            stream_rows();
        }
        if (at_once() == 0) return "its tile does not fit in shared memory";
        const bool is_one_launch = facts.stages == 0 || mapping.clustered || mapping.shares.size == 1;
        mapping.holds = is_one_launch && mapping.shares.size == pieces;
        Addends folds[kMaxOperands];
        int count = 0;
        // The partial results of the stages come first.
        Scratch rest = scratch;
        if (!is_one_launch) scratch.take(partial_bytes(facts, job.dtype, layout.rows, mapping.shares.size));
        for (int i = facts.sums; i < facts.end; ++i) {
            if (!layout.arrays[i].data) continue;
            if (const Refusal refusal = place_sum(i, folds[count++])) return refusal;
        }
        std::swap(rest, scratch);
        // The next kernel starts with the first tiles, so this one should leave those in the cache.
        is_backwards = job.is_followed && (is_one_launch || facts.sweeps() % 2);
        is_one_launch ? launch_grid(kAllPhases, false) : launch_phases();
        launch_folds(folds, count, DType::float32, job.how, rest);
        return nullptr;
    }
};

Refusal launch_tiled(const Job& job, KernelAddress address) {
    const Facts& facts = job.kernel.facts;
    const Layout& layout = job.layout;
    if (layout.rows * layout.columns == 0) return "the tensors are empty";
    for (int i = 0; i < facts.side_results; ++i) {
        const Array& array = layout.arrays[i];
        if (facts.is_full(i) && (!array.data || array.dtype != job.dtype))
            return "a full tensor is left out, or has another type";
        if (i < facts.indices && !array.has_type_or_float32(job.dtype) && !array.has_bytes())
            return "an input has neither the call's type, nor float32, nor 8 bits";
    }
    return TiledCall(job, address, true).run();
}

Refusal launch_scalar(const Job& job, KernelAddress address) { return TiledCall(job, address, false).run(); }

} // namespace

namespace schedules {
extern const Schedule tiled = {"tiled", launch_tiled, tiled_scratch_bytes};
extern const Schedule scalar = {"scalar", launch_scalar, tiled_scratch_bytes};
} // namespace schedules

} // namespace opsmith
