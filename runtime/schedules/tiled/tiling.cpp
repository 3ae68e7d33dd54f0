#include "tiling.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "buffers.h"
#include "host/launch/fold.h"

namespace opsmith {
namespace {

// Distances within a tile are counted in 32 bits.
constexpr Index kLongestReach = Index(1) << 27;
constexpr Index kBankLanes = 32, kBankBytes = 4;

const Layout::Dim kUnitDim = {1, false, {}};

Index floor_power_of_two(Index number) { return ceil_power_of_two(number + 1) / 2; }
Index lowest_factor_of_two(Index number) { return number & -number; }

// The most rows that meet in one bank of shared memory, when `lanes` threads read neighbours in each.
Index bank_conflicts(Index pitch_bytes, Index lane_bytes, Index lanes) {
    int rows[kBankLanes] = {};
    Index counted = -1; // threads that read one word share the access
    for (Index thread = 0; thread < kBankLanes; ++thread) {
        const Index word = (thread / lanes * pitch_bytes + thread % lanes * lane_bytes) / kBankBytes;
        rows[word % kBankLanes] += word != counted, counted = word;
    }
    return *std::max_element(rows, rows + kBankLanes);
}

} // namespace

Tiling::Tiling(const Job& job, bool is_staged)
    : job(job), facts(job.kernel.facts), layout(job.layout), is_staged(is_staged),
      batch(is_staged ? kChunkBytes / element_bytes(job.dtype) : kScalarBatch), mapping(arguments.mapping) {
    job.prepare(arguments);
    needed_overlap = overlap_for_sectors();
    double least = 0;
    for (int dim = 0; dim < layout.rank; ++dim) {
        if (layout.dims[dim].kept || layout.dims[dim].in_family) continue;
        const double cost = cost_of_steps(dim);
        if (step < 0 || cost < least) least = cost, step = dim;
    }
}

// Whether neighbours along `dim` make aligned chunks of operand i.
bool Tiling::is_chunked(int i, int dim) const {
    const Array& array = layout.arrays[i];
    const bool packs_bytes =
        array.has_bytes() && (i < facts.indices || (i >= facts.results && !array.is_blended()));
    if (!is_staged || !array.data || !(array.has_type_or_float32(job.dtype) || packs_bytes) ||
        layout.dims[dim].strides[i] != 1)
        return false;
    Index offsets = array.element_address();
    for (int other = 0; other < layout.rank; ++other)
        offsets |= other == dim ? 0 : layout.dims[other].strides[i];
    return offsets % std::min<Index>(kChunkBytes / element_bytes(array.dtype), batch) == 0;
}

bool Tiling::moves_chunks(int dim) const {
    for (int i = 0; i < facts.side_results; ++i) {
        if (facts.is_full(i) && !is_chunked(i, dim)) return false;
    }
    return is_staged && dim == 0;
}

bool Tiling::shuffles_sums(int dim) const {
    for (int i = facts.sums; i < facts.end && dim >= 0; ++i) {
        if (layout.arrays[i].data && layout.dims[dim].strides[i]) return true;
    }
    return false;
}

// What so many steps cost. Those that do not fill a batch are taken one at a time.
double Tiling::batches_of(Index steps) const {
    return double(steps / batch) + 2.5 * double(steps % batch) / batch;
}

// Roughly the instructions for an element. Steps are cheapest where they are many, and the weights stay.
double Tiling::cost_of_steps(int dim) const {
    const Layout::Dim& along = layout.dims[dim];
    if (!is_staged)
        return dim == 0 ? 1 / std::min(along.size / 32.0, 16.0) : 1 / std::min(double(along.size), 16.0);
    const Index lanes = dim > 0 ? 1
                        : moves_chunks(dim)
                            ? std::min<Index>(lowest_factor_of_two(ceil_div(along.size, batch)), 8)
                            : std::min(lowest_factor_of_two(along.size), kBankLanes);
    const double steps = std::min<Index>(ceil_div(along.size, lanes), 128),
                 sweeps = std::max(facts.sweeps(), 1);
    const double waste = batches_of(Index(steps)) * batch / steps;
    double cost = (100 + 50 * facts.stages) / steps + 20 * waste;
    if (!moves_chunks(dim)) cost += sweeps * facts.full_count() + 3 * (facts.side_results - facts.results);
    for (int i = facts.sides; i < facts.indices; ++i) {
        if (along.strides[i]) cost += is_chunked(i, dim) && (dim > 0 || moves_chunks(dim)) ? 2.5 : 6;
    }
    for (int i = facts.sums; i < facts.end; ++i) {
        if (!layout.arrays[i].data) continue;
        const bool can_shuffle =
            dim > 0 && layout.dims[0].strides[i] == 0 && layout.dims[0].size >= kElementsPerPartialSum;
        cost += along.strides[i]                 ? (can_shuffle ? 8 : 1000)
                : steps < kElementsPerPartialSum ? 1000
                                                 : 100 / steps;
    }
    return cost;
}

// A thread can go on to further rows only if it has finished the first.
bool Tiling::may_repeat(int dim) const {
    for (int other = 0; other < layout.rank && facts.stages > 0; ++other) {
        if (!layout.dims[other].kept && (other == dim || extents[other] < layout.dims[other].size))
            return false;
    }
    return is_staged && dim != step;
}

// Where a dimension is cut, the cuts should fall between batches, groups of lanes, and sectors of memory.
Index Tiling::granule(int dim) const {
    const Index sector = kSectorBytes / element_bytes(job.dtype);
    if (dim == step) return dim == 0 ? kBankLanes * batch : batch;
    if (dim == 0 && (shuffles_sums(step) || overlap)) return kBankLanes;
    const Index stride = std::llabs(layout.dims[dim].strides[layout.lead]),
                unit = sector / std::gcd(sector, stride);
    // The order of the sums may depend on where a tensor lies in its 16 bytes, but on no more of its address.
    const int width = is_staged ? batch : 2;
    return unit * stride <= 8 * sector && layout.lies_alike(layout.lead, -1, dim + 1, width) ? unit : 1;
}

// Lengthens the tile along one dimension, up to `most` or until it has so many bytes.
void Tiling::grow(int dim, Index most, Index bytes) {
    Index others = 1, threads = 1, used = step < 0, stride = 1;
    bool repeats = may_repeat(dim);
    for (int other = 0; other < layout.rank; ++other) {
        if (other == dim) continue;
        others *= extents[other], threads *= other == step ? 1 : extents[other];
        used += other == 0 || other == step || extents[other] > 1;
    }
    if (dim > 0 && dim != step && used >= kTileDims) return;
    for (int i = 0; i < facts.sums; ++i)
        stride = std::max<Index>(stride, std::llabs(layout.dims[dim].strides[i]));
    // Small inputs come on top, lest they spoil a round number.
    Index per_index = others * element_bytes(job.dtype) * std::max(facts.full_count(), 1), small = 0,
          small_per_index = 0;
    for (int i = facts.sides; i < facts.results && is_staged; ++i) {
        Index part = layout.arrays[i].data ? element_bytes(layout.arrays[i].dtype) : 0;
        for (int other = 0; other < layout.rank; ++other)
            part *= other != dim && layout.dims[other].strides[i] ? extents[other] : 1;
        (layout.dims[dim].strides[i] ? small_per_index : small) += part;
    }
    Index room =
        std::min({most, bytes / per_index, (bytes + bytes / 16 - small) / (per_index + small_per_index),
                  kLongestReach / stride});
    if (dim != step)
        room = std::min(room, (repeats && threads <= kTiledThreads / 4 ? 16 : 1) * kTiledThreads / threads);
    const Index size = layout.dims[dim].size,
                unit = dim == 0 && repeats && room >= 2 * kUsualThreads ? kUsualThreads : granule(dim);
    if (room >= size) {
        extents[dim] = size;
    } else if (room >= unit) {
        const Index shared = dim == 0 && room / unit * unit > overlap ? overlap : 0,
                    tiles = ceil_div(size - shared, room / unit * unit - shared);
        extents[dim] = std::max(extents[dim], round_up(ceil_div(size - shared, tiles) + shared, unit));
    } else if (room > extents[dim] && (dim != step || room >= batch)) {
        extents[dim] = dim == step ? room / batch * batch : room;
    }
}

// The tile's dimensions come first, in the order of memory, with dimensions of size 1 where there are too
// few.
void Tiling::order_dims() {
    int count = 0;
    mapping.step_dim = -1;
    const auto add = [&](const Layout::Dim& dim, Index extent) {
        if (count < kTileDims) sizes[count] = dim.size, mapping.extents[count] = int(extent);
        dims[count++] = &dim;
    };
    int spare = kTileDims;
    bool is_tiled[kMaxDims];
    for (int dim = 0; dim < layout.rank; ++dim)
        spare -= is_tiled[dim] = dim == 0 || dim == step || extents[dim] > 1;
    spare -= step < 0;
    for (int dim = 0; dim < layout.rank; ++dim) {
        if (!is_tiled[dim] && spare > 0) is_tiled[dim] = true, --spare;
        if (dim == step) mapping.step_dim = count;
        if (is_tiled[dim]) add(layout.dims[dim], extents[dim]);
    }
    if (step < 0) mapping.step_dim = kTileDims - 1;
    while (count < kTileDims) add(kUnitDim, 1);
    if (layout.columns == 0) sizes[mapping.step_dim] = 0;
    for (int dim = 0; dim < layout.rank; ++dim) {
        if (!is_tiled[dim]) add(layout.dims[dim], 1);
    }
    mapping.rank = count, mapping.kept = mapping.family = mapping.varying = mapping.chunked = 0;
    for (int place = 0; place < count; ++place) {
        mapping.kept |= unsigned(dims[place]->kept) << place;
        mapping.family |= unsigned(dims[place]->in_family) << place;
        for (int i = 0; i < facts.sums; ++i) arguments.operands[i].strides[place] = dims[place]->strides[i];
    }
}

// Of the threads that step along the first dimension together: enough for whole lines of memory where they
// reach it themselves, and to spread over the banks of shared memory. There would be `likely` otherwise.
Index Tiling::fewest_lanes(Index likely) const {
    if (step != 0) return 1;
    const Index extent = mapping.extents[0];
    if (mapping.reads_chunks)
        return std::min<Index>(ceil_power_of_two(extent / batch), kLineBytes / kChunkBytes);
    const bool is_direct =
        !is_staged || __builtin_popcount(mapping.in_place) < facts.row_results - facts.results;
    const Index size = element_bytes(job.dtype),
                pitch = facts.full_count() && !is_direct ? mapping.buffers[0].strides[1] / size : 0;
    Index fewest = pitch ? lowest_factor_of_two(pitch) : kBankLanes;
    // A pitch such as 577 is odd, and yet puts each row in nearly the same banks as the last.
    for (Index lanes = std::max(fewest, floor_power_of_two(likely));
         lanes < kBankLanes && bank_conflicts(pitch * size, size, lanes) > 2;)
        fewest = lanes *= 2;
    return std::min({fewest, kBankLanes, ceil_power_of_two(ceil_div(extent, batch))});
}

// Of the boxes with about as many threads as have `steps` each, this finds the one that idles least.
void Tiling::place_threads(Index steps) {
    const Index wave = job.how.device.wave_size, along = mapping.extents[mapping.step_dim];
    Index threads[kTileDims], across = 1;
    int repeat_dim = -1;
    for (int place = 0; place < kTileDims; ++place) {
        threads[place] =
            place == mapping.step_dim
                ? 1
                : round_up(mapping.extents[place], place == 0 && shuffles_sums(step) ? kBankLanes : 1);
        across *= threads[place];
        if (dims[place] != &kUnitDim && may_repeat(int(dims[place] - layout.dims)) &&
            (repeat_dim < 0 || threads[place] >= threads[repeat_dim]))
            repeat_dim = place;
    }
    const LaunchChoice& choice = *job.how.choice;
    const Index wanted = choice.block_threads > 0
                             ? choice.block_threads
                             : std::clamp<Index>(across * along / steps, wave, kTiledThreads);
    const Index lanes = std::max<Index>(fewest_lanes(std::max<Index>(wanted / across, 1)),
                                        std::min<Index>(choice.row_lanes, ceil_div(along, batch)));
    const Index repeated = repeat_dim < 0 ? 1 : threads[repeat_dim];
    const Index unit =
        repeat_dim == 0 && (shuffles_sums(step) || repeated >= 4 * kBankLanes) ? kBankLanes : 1;

    // Each thread leaves a partial sum for each tile, and there is room for only so many.
    Index most_stepping = INT32_MAX;
    for (int i = facts.sums; i < facts.end && step > 0 && !facts.across_rows; ++i) {
        if (!layout.arrays[i].data || mapping.varying >> i & 1) continue;
        const Index tiles = mapping.tiles[mapping.step_dim].size;
        most_stepping = std::max<Index>(layout.dims[step].size / tiles / kElementsPerPartialSum, 1);
    }

    double least = 0;
    const Index most_repeats =
        std::min(repeated, ceil_div(2 * across * lanes, std::min<Index>(wanted, kTiledThreads)));
    for (Index repeats = std::max<Index>(most_repeats / 4, 1); repeats <= most_repeats;
         repeats += 1 + repeats / 8) {
        const Index side = round_up(ceil_div(repeated, repeats), unit), others = across / repeated * side;
        const Index fewer = std::max(wanted / others, lanes);
        // Lanes along the first dimension fill waves, so that they can reduce by shuffles.
        const Index low = step != 0 ? fewer : fewer >= wave ? fewer / wave * wave : floor_power_of_two(fewer);
        for (Index stepping : {low, step != 0 ? low + 1 : low + std::min(low, wave)}) {
            stepping = std::min(stepping, most_stepping);
            while (stepping > 1 && stepping * others > kTiledThreads) stepping /= 2;
            const Index all = round_up(stepping * others, wave);
            const double batches =
                ceil_div(repeated, side) * (batches_of(ceil_div(along, stepping)) + 0.5 + facts.stages);
            const double misfit = std::max({1.0, double(wanted) / all, all / (1.25 * wanted)});
            const double cost = all * (2 + batches) * std::sqrt(misfit) * (all > kTiledThreads ? 1000 : 1);
            if (least > 0 && cost >= least) continue;
            least = cost, threads[mapping.step_dim] = stepping, grid.threads = unsigned(all);
            mapping.repeats = int(ceil_div(repeated, side));
            if (repeat_dim >= 0) threads[repeat_dim] = side;
        }
    }
    for (int place = 0; place < kTileDims; ++place) {
        mapping.threads[place] = divisor_of(threads[place]);
        mapping.repeat_leaps[place] = place == repeat_dim ? int(threads[place]) : 0;
    }
    mapping.gap = mapping.takes_neighbours ? 1 : int(threads[mapping.step_dim]);
    mapping.stepping_threads = int(threads[mapping.step_dim]);
}

void Tiling::count_tiles() {
    Index row_blocks = 1;
    pieces = 1;
    for (int place = 0; place < mapping.rank; ++place) {
        const Index shared = place == 0 ? mapping.overlap : 0,
                    pitch = place < kTileDims ? mapping.pitch(place) : 1;
        mapping.tiles[place] = extent_of(ceil_div(dims[place]->size - shared, pitch));
        (dims[place]->kept ? row_blocks : pieces) *= mapping.tiles[place].size;
        if (place < kTileDims)
            mapping.last_extents[place] = int(sizes[place] - (mapping.tiles[place].size - 1) * pitch);
    }
    if (row_blocks * pieces > INT32_MAX / 2)
        throw Failure(Failure::not_implemented, "the tensors fall into more than 2^30 tiles");
    mapping.pieces = int(pieces);
    mapping.row_blocks = extent_of(row_blocks);
}

// Weights that vary along the first dimension take as much room as a row does, so several should share them.
Index Tiling::rows_sharing_sides(const TileGoal& goal) const {
    for (int i = facts.sides; i < facts.indices && step == 0 && layout.rank > 1 && !goal.whole_rows; ++i) {
        if (layout.dims[0].strides[i] && !layout.dims[1].strides[i]) return 3;
    }
    return 1;
}

void Tiling::choose_extents(const TileGoal& goal) {
    std::fill_n(extents, layout.rank, 1);
    for (Index dim = 0, run = 1; dim < layout.rank && run < goal.run; run *= layout.dims[dim++].size) {
        const Index unit = dim == step ? batch : granule(dim);
        Index most = round_up(ceil_div(goal.run, run), unit);
        // Unless it steps along the run, a block has a thread for each of its elements.
        if (step > dim && 8 * run * most < 7 * round_up(run * most, kBankLanes) && !goal.whole_rows)
            most += unit;
        grow(dim, layout.dims[dim].size < most + most / 2 ? layout.dims[dim].size : most, goal.bytes);
    }
    if (step >= 0)
        grow(step, goal.whole_rows || step == 0 ? goal.bytes : goal.steps,
             goal.bytes / rows_sharing_sides(goal));
    for (const bool is_first : {true, false}) {
        for (int dim = 0; dim < layout.rank; ++dim) {
            if (!is_first || (goal.whole_rows ? !layout.dims[dim].kept : dim != step))
                grow(dim, goal.bytes, goal.bytes);
        }
    }
}

void Tiling::cut(const TileGoal& goal) {
    overlap = goal.may_overlap ? needed_overlap : 0;
    choose_extents(goal);
    // More would cost as much as it saves.
    mapping.overlap = extents[0] < layout.dims[0].size && 3 * overlap <= extents[0] ? int(overlap) : 0;
    order_dims();
    count_tiles();

    mapping.takes_neighbours = mapping.reads_chunks = step == 0 && moves_chunks(0);
    for (int i = 0; i < facts.end && step >= 0; ++i) {
        mapping.varying |=
            unsigned(layout.dims[step].strides[i] != 0 && (i < facts.sums || layout.arrays[i].data)) << i;
        if (i >= facts.sums || !is_chunked(i, step) ||
            (extents[step] % batch && extents[step] < layout.dims[step].size))
            continue;
        mapping.chunked |= 1u << i;
        mapping.takes_neighbours |= step > 0;
    }
    if (!mapping.takes_neighbours) mapping.chunked = 0;

    Buffers buffers(job, dims, mapping);
    if (is_staged) buffers.lay_out(~0u);
    // Only a result that is written back can stop at a sector.
    if (overlap && __builtin_popcount(mapping.in_place) < facts.side_results - facts.results)
        return needed_overlap = 0, cut(goal);
    const Index elements = Index(mapping.extents[0]) * mapping.extents[1] * mapping.extents[2];
    tile_bytes = elements * element_bytes(job.dtype) * std::max(facts.full_count(), 1);
    swelling = double(buffers.bytes()) / tile_bytes;
    // Weights that take much of the room leave a unit fewer tiles, so each needs more threads.
    place_threads(swelling > 1.25 ? std::max(Index(goal.steps / swelling),
                                             std::min(goal.steps, 2 * kElementsPerPartialSum))
                                  : goal.steps);
    mapping.skewed = skewed_result();
    tile_end = buffers.share_copies(grid.threads);
}

void Tiling::cut_for_combining(Index partials) {
    const Index members =
        std::min<Index>(ceil_power_of_two(ceil_div(partials, 2)), dims[0]->kept ? 128 : 256);
    Index room = 256 / members;
    mapping.overlap = 0;
    for (int place = 0; place < kTileDims; ++place) {
        const Index extent = dims[place]->kept ? std::min(room, sizes[place]) : 1;
        mapping.extents[place] = int(extent), room /= extent;
        mapping.threads[place] = divisor_of(place == mapping.step_dim ? members : extent);
    }
    grid.threads =
        unsigned(round_up(mapping.threads[0].size * mapping.threads[1].size * mapping.threads[2].size,
                          job.how.device.wave_size));
    count_tiles();
    Buffers buffers(job, dims, mapping);
    if (is_staged) buffers.lay_out((1u << facts.results) - (1u << facts.row_reals));
    tile_end = buffers.share_copies(grid.threads);
    share(1, false);
}

// For threads whose rows differ along `row_dims`. The seats start at `end` in shared memory, and move it on.
Seating Tiling::seat_threads(unsigned row_dims, Index seat_bytes, Index& end) const {
    const Index wave = job.how.device.wave_size;
    Seating seating = {int(end), 1, 1};
    Index adjacent = 1;
    for (int place = 0; place < kTileDims; ++place) {
        (row_dims >> place & 1 ? seating.rows : seating.members) *= mapping.threads[place].size;
        if (seating.rows == 1) adjacent = seating.members;
    }
    seating.group = int(std::min(lowest_factor_of_two(adjacent), wave));
    seating.seats = seating.members / seating.group;
    seating.helpers = int(std::min({ceil_power_of_two(ceil_div(seating.seats, 4)),
                                    floor_power_of_two(grid.threads / seating.rows), wave}));
    if (seating.seats > 1) end += seat_bytes * seating.rows * (seating.seats | 1);
    return seating;
}

bool Tiling::splits_rows_of_family() const {
    for (int dim = 0; dim < layout.rank && facts.across_rows; ++dim) {
        const Layout::Dim& along = layout.dims[dim];
        if (!along.kept && !along.in_family && (dim != step || extents[dim] < along.size)) return true;
    }
    return false;
}

void Tiling::share(Index shares, bool clustered) {
    mapping.shares = extent_of(ceil_div(pieces, ceil_div(pieces, shares)));
    mapping.clustered = clustered && mapping.shares.size > 1;
    grid.cluster = mapping.clustered ? unsigned(mapping.shares.size) : 1;

    // Blocks that run at the same time should be neighbours in memory, unless they form clusters.
    const Layout::Dim* innermost = nullptr;
    for (int place = 0; place < mapping.rank; ++place) {
        if (mapping.tiles[place].size > 1 && (!innermost || dims[place] < innermost)) innermost = dims[place];
    }
    mapping.rows_first = innermost && innermost->kept && !mapping.clustered;

    const Index terms =
        facts.terms +
        (facts.spared_stage >= 0 && mapping.shares.size > 1 && !clustered ? facts.summary_values - 1 : 0);
    const Index bytes = element_bytes(arithmetic_of(job.dtype));
    Index end = tile_end;
    mapping.seating = seat_threads(mapping.kept, terms * bytes, end);
    if (facts.across_rows)
        mapping.within_family =
            seat_threads(mapping.kept | mapping.family, (terms + facts.sum_count()) * bytes, end);
    mapping.meets = mapping.seating.members > 1 || mapping.clustered;
    mapping.owned_bits = mapping.counters_start = mapping.mail_start = 0;
    if (mapping.clustered) {
        mapping.owned_bits = ceil_log2(ceil_div(mapping.seating.rows, grid.cluster));
        mapping.counters_start = int(round_up(end, kCounterBytes));
        mapping.mail_start = mapping.counters_start + 2 * facts.stages * kCounterBytes;
        end = mapping.mail_start + 2 * terms * (grid.cluster << mapping.owned_bits) * bytes;
    }
    grid.shared_bytes = unsigned(end);
}

} // namespace opsmith
