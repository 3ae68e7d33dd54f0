#include <algorithm>
#include <cmath>

#include "row_call.h"

namespace opsmith {
namespace {

constexpr Index kLetterBytes = 8;
// A stint starts and ends with turns in which only some sweeps have a row.
constexpr Index kShortestStint = 16;
constexpr int kLongestLag = 4;
// An H100's unit could move so many bytes in the time that a turn takes besides, and in the time for which it
// waits in each turn if the lag is 1.
constexpr double kBytesOfTurn = 14 << 10, kBytesOfWaiting = 18 << 10;

Index mail_bytes(const Facts& facts, Index senders) {
    return round_up(senders * kMailTurns * facts.terms * kLetterBytes, kWorkspaceAlignment);
}

size_t cooperative_scratch_bytes(const Facts& facts, DType dtype, Index rows, Index columns,
                                 const Device& device) {
    if (!device.cooperates || fits_small_clusters(facts, dtype, columns, device)) return 0;
    return mail_bytes(facts, device.compute_units) + row_scratch_bytes(facts, dtype, rows, columns, device);
}

// Each compute unit runs one block.
class CooperativeCall : RowCall {
    struct Teams {
        Index count = 0, blocks, lanes, groups;
        int lag;
    };

    const Index elements, units;
    Teams chosen;

    Index queue_depth(int lag) const { return facts.stages * lag + kRowsAhead; }
    Index queue_start() const { return mail_bytes(facts, 1 + kMailboxPlaces); }
    Index shared_bytes(const Teams& teams) const {
        const Index words = facts.full_count() + (facts.row_integers - facts.row_reals) +
                            2 * (facts.results - facts.row_integers);
        return queue_start() +
               queue_depth(teams.lag) * teams.lanes * (facts.full_count() * elements * bytes + 4 * words);
    }
    Index sets(const Teams& teams) const { return teams.groups * (layout.rows / mapping.rows); }

    // The time, as the bytes that a unit would move in it.
    double cost(const Teams& teams) const {
        const double idle_turns = 0.7 * (facts.stages * teams.lag + 1) + 1.5 * facts.sum_count();
        const double moved = double(columns) / teams.blocks * bytes *
                             (facts.full_count() + facts.side_results - facts.results);
        return ceil_div(sets(teams), teams.count) * (ceil_div(mapping.rows, teams.groups) + idle_turns) *
               (moved + kBytesOfTurn + kBytesOfWaiting / teams.lag);
    }

    // The rows of a stint are cut alike, so their groups are a multiple of the period. A number of teams that
    // does not divide those needs more and shorter stints.
    void choose_teams() {
        const Index threads = ceil_div(columns / width, elements / width), wave = device.wave_size;
        const Index most = std::min(most_groups, mapping.rows / kShortestStint);
        double least = INFINITY;
        for (Index count = units / ceil_div(threads, kRowThreads - kCouriers * wave); count > 0; --count) {
            Teams teams = {count, units / count, round_up(ceil_div(threads, units / count), wave)};
            for (teams.lag = 1; teams.lag <= kLongestLag && facts.stages * teams.lag < kMailTurns &&
                                shared_bytes(teams) <= device.shared_bytes;
                 ++teams.lag) {
                for (teams.groups = period; teams.groups <= std::min(most, count * period);
                     teams.groups += period) {
                    if (sets(teams) >= count && cost(teams) < least) least = cost(teams), chosen = teams;
                }
            }
        }
    }

  public:
    explicit CooperativeCall(const Job& job)
        : RowCall(job),
          elements(cooperative_elements(facts.full_count(), facts.side_count() + facts.sum_count(), bytes)),
          units(std::min(device.compute_units, kLargestTeam)) {}

    Refusal plan() {
        if (!device.cooperates) return "this device's blocks do not wait for each other";
        if (fits_small_clusters(facts, job.dtype, columns, device)) return "the rows are short";
        char* const mail = scratch.take(mail_bytes(facts, device.compute_units));
        if (!mail) return "there is no workspace for the blocks' totals";
        if (const Refusal refusal = open(Holder::team)) return refusal;
        if (!walks_alike) return "a weight varies along every dimension of the rows";
        mapping.mail = mail;
        choose_teams();
        return chosen.count ? nullptr : "the rows are too few, or too long to queue on chip";
    }

    Refusal launch(KernelAddress address) {
        share_among(chosen.blocks, chosen.lanes, 1);
        const Grid grid = {unsigned(chosen.count * chosen.blocks),
                           unsigned(chosen.lanes + kCouriers * device.wave_size),
                           unsigned(shared_bytes(chosen)), 1, unsigned(chosen.blocks)};
        if (resident_blocks(device, address, grid) < int(grid.blocks)) return "a row takes too many threads";
        mapping.groups = extent_of(chosen.groups), mapping.lag = chosen.lag;
        mapping.prefetch_rows = int(queue_depth(chosen.lag)), mapping.prefetch_start = int(queue_start());
        mapping.virtual_blocks = int(sets(chosen) * chosen.blocks);
        mapping.turns = int(ceil_div(mapping.rows, chosen.groups) + facts.stages * chosen.lag);
        if (!job.how.trace)
            clear_memory(device, mapping.mail, mail_bytes(facts, grid.blocks), job.how.stream);
        run(address, grid, chosen.groups);
        return nullptr;
    }
};

Refusal launch_cooperative(const Job& job, KernelAddress address) {
    CooperativeCall call(job);
    const Refusal refusal = call.plan();
    return refusal ? refusal : call.launch(address);
}

} // namespace

bool suits_cooperative(const Job& job) { return !CooperativeCall(job).plan(); }

namespace schedules {
extern const Schedule cooperative = {"cooperative", launch_cooperative, cooperative_scratch_bytes};
}

} // namespace opsmith
