// Chooses the size of a team, and how many teams there are (mapping.h).
#include <algorithm>
#include <cstdint>

#include "chunks.h"
#include "host/launch/fold.h"
#include "host/launch/specialise.h"
#include "mapping.h"

namespace opsmith {
namespace {

// With room to count past the end.
constexpr Index kMostTeamItems = Index(1) << 30;
// AMD needs blocks x threads to stay under 2^32.
constexpr Index kMostTeamBlocks = Index(1) << 24;
// Of all inputs, by one thread.
constexpr Index kHeldElements = 64;

class TeamCall {
    const Job& job;
    const Facts& facts;
    const Layout& layout;
    const Index busy_threads;              // enough to keep the device at work
    const Layout::Dim* dims[kMaxDims + 1]; // in the mapping's order
    Arguments<TeamMapping> arguments;
    TeamMapping& mapping = arguments.mapping;
    Addends folds[kMaxOperands];
    int fold_count = 0;
    Scratch scratch;
    Index blocks = 0;

    bool counts_places(const Layout::Dim& dim) const { return facts.place >= 0 && dim.strides[facts.place]; }

    Refusal order_dims() {
        static const Layout::Dim one_column = {1, false, {}};
        const Layout::Dim* const end = layout.dims + layout.rank;
        const auto is_place = [&](const Layout::Dim& dim) { return counts_places(dim); };
        if (std::count_if(layout.dims, end, is_place) > 1) return "the places have several dimensions";
        for (const bool kept : {false, true}) {
            for (const Layout::Dim* dim = layout.dims; dim < end; ++dim) {
                if (dim->kept == kept && !counts_places(*dim)) dims[mapping.rank++] = dim;
            }
            if (mapping.rank == 0) dims[mapping.rank++] = &one_column;
            if (!kept) mapping.column_rank = mapping.rank;
        }
        const Layout::Dim* const places = dims[mapping.rank] = std::find_if(layout.dims, end, is_place);
        if (places < end && places->size > facts.most_places) return "a row has too many places";
        mapping.places = places < end ? int(places->size) : 1;
        for (int dim = 0; dim < mapping.rank + (places < end); ++dim) {
            mapping.dims[dim] = extent_of(dims[dim]->size);
            for (int i = 0; i < facts.sums; ++i) arguments.operands[i].strides[dim] = dims[dim]->strides[i];
        }
        return nullptr;
    }

    void set_batch(Index longest) {
        const Batch batch = {job, *dims[0], dims[0]->size % longest ? 1 : longest};
        mapping.batch = batch.mapping(arguments.scalars);
        mapping.dims[0] = extent_of(dims[0]->size / batch.length);
    }

    // Else a kernel of pairs does better in tiles.
    bool holds_chunks() const {
        const BatchMapping& batch = mapping.batch;
        const unsigned whole = batch.chunked | batch.paired | batch.paired << 1;
        for (int i = 0; i < facts.row_results; ++i) {
            const bool is_large = i < facts.sides || i >= facts.results;
            if (is_large && layout.arrays[i].data && !(whole >> i & 1)) return false;
        }
        return batch.length > 1 && mapping.turns <= kUnrolledTurns;
    }

    // A small team spreads its shuffles and its row's own work over more elements.
    Refusal size_team() {
        const Index batches = layout.columns / mapping.batch.length,
                    most = facts.ranks ? kMostPlaces : kDirectThreads;
        const Index elements = kHeldElements / std::max(facts.indices, 2);
        const Index turns = facts.sum_count() ? 1 : std::max<Index>(elements / mapping.batch.length, 1);
        const Index wanted = facts.sum_count() || mapping.rows * ceil_div(batches, turns) < busy_threads
                                 ? batches
                                 : ceil_div(batches, turns);
        const Index chosen = job.how.choice->row_lanes > 0 ? job.how.choice->row_lanes : wanted;
        mapping.lanes = int(ceil_power_of_two(std::clamp<Index>(chosen, mapping.places, most)));
        mapping.turns = int(ceil_div(batches, mapping.lanes));
        if (facts.ranks && layout.columns > kLongestRanking) return "a row is too long to rank in one wave";
        if (facts.sum_count() && mapping.turns > 1) return "a row's sums do not fit in registers";
        if (!facts.ranks && mapping.turns > kUnrolledTurns && mapping.rows * mapping.lanes < busy_threads / 2)
            return "the rows are too few and too long";
        blocks = ceil_div(mapping.rows * mapping.lanes, kDirectThreads);
        return blocks > kMostTeamBlocks ? "the rows take too many threads" : nullptr;
    }

    Refusal place_sums() {
        const Index slots = kDirectThreads / mapping.lanes;
        blocks = std::clamp<Index>(mapping.rows / kElementsPerPartialSum / slots, 1,
                                   kTeamBlocks * job.how.device.compute_units);
        for (int i = facts.sums; i < facts.end; ++i) {
            if (!layout.arrays[i].data) continue;
            const auto varies = [&](const Layout::Dim* dim) { return dim->strides[i]; };
            if (std::any_of(dims + mapping.column_rank, dims + mapping.rank, varies))
                return "a sum varies from row to row";
            Operand& partials = arguments.operands[i];
            if (!(partials.data = scratch.take(blocks * slots * layout.columns * sizeof(float))))
                return "there is no room for the partial sums";
            Addends& fold = folds[fold_count++];
            fold.source = {partials.data, DType::float32, 0, 1, 0}, fold.target = layout.arrays[i];
            Index stride = 1;
            for (int dim = 0; dim < mapping.column_rank; stride *= dims[dim++]->size)
                fold.add({dims[dim]->size, stride, dims[dim]->strides[i]});
            fold.add({blocks * slots, stride, 0});
        }
        return nullptr;
    }

    Grid grid() const {
        const int keys = facts.ranks ? mapping.turns * mapping.batch.length : 0;
        const int words = (facts.shared_values + keys) * kDirectThreads + facts.terms * kTeamWaves;
        return {unsigned(blocks), kDirectThreads, unsigned(words * sizeof(float)), 1};
    }

  public:
    explicit TeamCall(const Job& job)
        : job(job), facts(job.kernel.facts), layout(job.layout),
          busy_threads(job.how.device.compute_units * job.how.device.threads_per_unit / 4),
          scratch(job.scratch) {
        job.prepare(arguments);
    }

    Refusal run(KernelAddress address, bool is_specialised) {
        if (layout.rows * layout.columns == 0) return "the tensors are empty";
        if (std::max(layout.rows, layout.columns) > kMostTeamItems)
            return "the rows are too many or too long";
        if (!facts.ranks && layout.dims[0].kept) return "a row does not lie along memory";
        if (const Refusal refusal = order_dims()) return refusal;
        mapping.rows = layout.rows / mapping.places, mapping.columns = int(layout.columns);
        mapping.element_bytes = element_bytes(job.dtype);
        set_batch(is_specialised ? kChunkBytes / element_bytes(job.dtype) : 1);
        if (const Refusal refusal = size_team()) return refusal;
        if (facts.place < 0 && facts.paired && !holds_chunks())
            return "its pairs do not lie in aligned chunks";
        if (const Refusal refusal = facts.sum_count() ? place_sums() : nullptr) return refusal;
        const bool holds_rows = is_specialised && mapping.turns <= kUnrolledTurns;
        if (!is_specialised)
            job.start(address, grid(), &arguments, holds_rows);
        else if (!FixedWords(job, arguments).keep_live(mapping.rows).start(address, grid(), holds_rows))
            return "the call is not specialised";
        launch_folds(folds, fold_count, DType::float32, job.how, scratch);
        return nullptr;
    }
};

Refusal launch_teams(const Job& job, KernelAddress address) {
    return may_specialise(job) ? TeamCall(job).run(address, true) : "the call is not specialised";
}

Refusal launch_ranks(const Job& job, KernelAddress address) { return TeamCall(job).run(address, false); }

size_t team_scratch_bytes(const Facts& facts, DType, Index rows, Index columns, const Device&) {
    return partial_sum_bytes(facts.sum_count(), rows * columns / kElementsPerPartialSum);
}

} // namespace

namespace schedules {
extern const Schedule teams = {"teams", launch_teams, team_scratch_bytes};
extern const Schedule ranks = {"ranks", launch_ranks, team_scratch_bytes};
} // namespace schedules

} // namespace opsmith
