// Decides whether a tiled kernel's rows stay on chip and how many blocks share them, and launches it.
#include <algorithm>
#include <cstdint>
#include <cstdio>

#include "host/launch/fold.h"
#include "tiling.h"

namespace opsmith {
namespace {

// AMD needs blocks x threads to stay under 2^32.
constexpr Index kMostBlocks = Index(1) << 22;
// A share of a row leaves partial results, which should be few beside its elements.
constexpr Index kShortestShare = 256, kMostShares = 4096;
constexpr int kPortableCluster = 8;

Index partial_bytes(const Facts& facts, DType dtype, Index rows, Index shares) {
    const Index values = facts.terms + (facts.spared_stage >= 0 ? kSummaryValues : 0);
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

class TiledCall : Tiling {
    const Job& job;
    const Facts& facts;
    const Layout& layout;
    const Device& device;
    const KernelAddress address;
    const bool is_staged;
    Scratch scratch;
    bool is_backwards = false;

    Index at_once() const { return resident_blocks(device, address, grid); }

    // Several tiles share a unit, so that some are read while others are computed. A small call has small
    // ones.
    TileGoal goal(Index kilobytes, Index run_bytes, bool whole_rows) const {
        const Index bytes = element_bytes(job.dtype), column_bytes = bytes * std::max(facts.full_count(), 1);
        const Index usual = is_staged ? knob("K_STEPS", device.async_copy ? 256 : 64) / column_bytes : 16;
        const Index fewest = facts.sum_count() ? 2 * kElementsPerPartialSum
                             : is_staged       ? kChunkBytes / bytes
                                               : kScalarBatch;
        const Index steps =
            std::max(std::min(usual, layout.rows * layout.columns /
                                         (device.compute_units * device.threads_per_unit / 2)),
                     fewest);
        const Index small = 256 * steps * column_bytes;
        return {!is_staged                      ? small
                : kilobytes > usual_kilobytes() ? kilobytes << 10
                                                : std::min(kilobytes << 10, small),
                steps, run_bytes / bytes, whole_rows};
    }
    Index usual_kilobytes() const { return knob("K_TILE", device.shared_bytes > 96 << 10 ? 32 : 12); }

    bool hold_rows() {
        struct Try {
            Index kilobytes, cluster, run_bytes;
        };
        const Index usual = usual_kilobytes(),
                    most = std::min(knob("K_MOST", 68), (device.shared_bytes >> 10) - 8),
                    run = knob("K_RUN", 128);
        const Try tries[] = {{usual, 1, run},
                             {usual + usual / 2, 1, run},
                             {usual, knob("K_CLUSTER", 4), run},
                             {usual + usual / 2, kPortableCluster, run},
                             {std::min<Index>(most, 68), kPortableCluster, run},
                             {std::min<Index>(most, 68), kPortableCluster, 64},
                             {most, knob("K_LAST", 16), 64}};
        for (const Try& attempt : tries) {
            const TileGoal wanted = goal(attempt.kilobytes, attempt.run_bytes, true);
            const Index cluster = std::min<Index>(attempt.cluster, device.max_cluster);
            if (layout.columns * element_bytes(job.dtype) * facts.full_count() > wanted.bytes * cluster)
                continue;
            cut(wanted);
            if (pieces > cluster) continue;
            share(pieces, true);
            if (at_once() > 0) return true;
        }
        return false;
    }

    // Shares the rows among enough blocks to fill the device several times over.
    void stream_rows() {
        cut(goal(usual_kilobytes(), knob("K_SRUN", 128),
                 facts.stages > 0 && knob("K_WHOLE", layout.columns <= 256)));
        share(facts.stages ? 1 : pieces, false);
        if (facts.stages == 0) return;
        const Index waves = job.how.choice->grid_waves > 0 ? job.how.choice->grid_waves : knob("K_WAVES", 6);
        const Index wanted =
            std::clamp<Index>(ceil_div(waves * at_once(), mapping.row_blocks.size), 1, pieces);
        const Index in_cluster =
            is_staged ? std::min(knob("K_SCLUSTER", kPortableCluster), device.max_cluster) : 1;
        Index apart = std::clamp<Index>(most_shares(layout.rows, layout.columns, device), 1, wanted);
        if (partial_bytes(facts, job.dtype, layout.rows, apart) > Index(scratch.bytes)) apart = 1;
        const bool clusters = 2 * in_cluster > apart && in_cluster > 1;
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
            const Index size = place == mapping.step_dim && !varies
                                   ? mapping.tiles[place].size * mapping.threads[place].size
                               : place == 0 && varies ? ceil_div(dim(0).size, 1 << kSumLaneBits)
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

    void launch_grid(int phase, bool combines) {
        mapping.phase = phase, mapping.combines = combines;
        const Index blocks = mapping.row_blocks.size * mapping.shares.size,
                    most = kMostBlocks / grid.cluster * grid.cluster;
        mapping.direction = is_backwards ? -1 : 1;
        for (Index done = 0; done < blocks; done += most) {
            mapping.first_block = int(is_backwards ? blocks - 1 - done : done);
            grid.blocks = unsigned(std::min(blocks - done, most));
            if (is_staged) {
                job.start(address, grid, &arguments, mapping.holds);
                continue;
            }
            Arguments<TileMapping> unstaged;
            unstaged.mapping = mapping;
            std::copy_n(arguments.scalars, job.kernel.scalars.count, unstaged.scalars);
            std::copy_n(arguments.operands, layout.count, unstaged.operands);
            job.start(address, grid, &unstaged, false);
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
        : Tiling(job, is_staged), job(job), facts(job.kernel.facts), layout(job.layout),
          device(job.how.device), address(address), is_staged(is_staged), scratch(job.scratch) {}

    Refusal run() {
        if (!is_staged || facts.sweeps() < 2 || knob("K_NOHOLD", 0) || !hold_rows()) stream_rows();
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
        if (knob("K_SHOW", 0))
            fprintf(stderr,
                    "  [size %lld %lld %lld tile %d %d %d thr %d %d %d step %d rep %dx%d kept %x chunks %d "
                    "neigh %d back %d | rb %lld pieces %lld shares %lld cl %d thr %d smem %d]\n",
                    dim(0).size, dim(1).size, dim(2).size, mapping.extents[0], mapping.extents[1],
                    mapping.extents[2], mapping.threads[0].size, mapping.threads[1].size,
                    mapping.threads[2].size, mapping.step_dim,
                    mapping.repeat_leaps[0]   ? 0
                    : mapping.repeat_leaps[1] ? 1
                                              : 2,
                    mapping.repeats, mapping.kept, mapping.reads_chunks, mapping.takes_neighbours,
                    mapping.in_place, mapping.row_blocks.size, pieces, mapping.shares.size, mapping.clustered,
                    grid.threads, grid.shared_bytes);
        std::swap(rest, scratch);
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
        if (i < facts.indices && !array.has_type_or_float32(job.dtype))
            return "an input has neither the call's type nor float32";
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
