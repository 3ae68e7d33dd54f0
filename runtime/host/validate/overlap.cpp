#include "overlap.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "host/api/status.h"
#include "host/launch/launch.h"

namespace opsmith {
namespace {

constexpr int kSearchSteps = 1 << 16;

// In elements. No sum of a few such spans overflows, even in bytes.
constexpr Index kLargestSpan = Index{1} << 57;

// The bytes of a tensor or a workspace. The tensor must outlive it.
struct Footprint {
    uintptr_t begin, end; // equal for an empty one
    bool row_major;
    int element_bytes;
    int rank;
    const int64_t *dims, *strides;
};

// A sum of terms `stride * k`, in bytes, where each k runs from 0 to its `most`. The largest stride is first.
class StridedSum {
  public:
    struct Term {
        Index stride, most;
    };

    int count = 0;
    Term terms[2 * kMaxProblemDims];

    // False if there is no room.
    bool add(const Footprint& tensor) {
        for (int i = 0; i < tensor.rank; ++i) {
            if (tensor.dims[i] == 1) continue;
            if (count == 2 * kMaxProblemDims) return false;
            Index stride = tensor.strides[i] * tensor.element_bytes;
            Term term = {stride < 0 ? -stride : stride, tensor.dims[i] - 1};
            int at = count++;
            for (; at > 0 && terms[at - 1].stride < term.stride; --at) terms[at] = terms[at - 1];
            terms[at] = term;
        }
        return true;
    }

    // Two terms of one stride are one longer term, which spares the search a level.
    void merge() {
        int kept = 0;
        for (int i = 0; i < count && terms[i].stride > 0; ++i) {
            if (kept && terms[kept - 1].stride == terms[i].stride)
                terms[kept - 1].most += terms[i].most;
            else
                terms[kept++] = terms[i];
        }
        count = kept;
    }

    Index largest(int first) const {
        Index sum = 0;
        for (int i = first; i < count; ++i) sum += terms[i].stride * terms[i].most;
        return sum;
    }

    // Whether the terms from `first` on can come to something in [low, high].
    bool reaches(int first, Index low, Index high) {
        if (high < 0 || low > largest(first)) return false;
        if (low <= 0 || --steps_left_ < 0) return true;
        Index divisor = 0;
        for (int i = first; i < count; ++i) divisor = std::gcd(divisor, terms[i].stride);
        if (high / divisor * divisor < low) return false;

        Index stride = terms[first].stride, lacking = low - largest(first + 1);
        Index least = lacking > 0 ? (lacking + stride - 1) / stride : 0;
        for (Index k = least; k <= terms[first].most && k * stride <= high; ++k)
            if (reaches(first + 1, low - k * stride, high - k * stride)) return true;
        return false;
    }

  private:
    int steps_left_ = kSearchSteps;
};

// Refuses a tensor that reaches outside the address space.
Footprint footprint_of(const TensorArgument& tensor, const char* name) {
    auto origin = reinterpret_cast<uintptr_t>(tensor.data);
    int bytes = element_bytes(tensor.dtype);
    Footprint footprint = {origin, origin, true, bytes, tensor.rank, tensor.dims, tensor.strides};
    Index below = 0, span = 1;
    for (int i = tensor.rank - 1; i >= 0; --i) {
        if (tensor.dims[i] == 0) return footprint;
        footprint.row_major &= tensor.strides[i] == span;
        Index reach;
        if (__builtin_mul_overflow(tensor.dims[i] - 1, tensor.strides[i], &reach) ||
            reach > kLargestSpan - span || reach < span - kLargestSpan)
            refuse("%s reaches outside the address space", name);
        below += reach < 0 ? -reach : 0;
        span += reach < 0 ? -reach : reach;
    }
    footprint.begin -= below * bytes;
    footprint.end = footprint.begin + span * bytes;
    return footprint;
}

// This answer and the next are exact, but are "yes" for strides so tangled that a bounded search cannot tell.
bool share_bytes(const Footprint& a, const Footprint& b) {
    if (a.end <= b.begin || b.end <= a.begin || a.begin == a.end || b.begin == b.end) return false;
    StridedSum sum;
    if (!sum.add(a) || !sum.add(b)) return true;
    sum.merge();
    // A byte of both lies some way up from a's first byte, and the rest of this distance down from b's last.
    auto distance = static_cast<Index>(b.end - 1 - a.begin);
    return sum.reaches(0, distance - (a.element_bytes - 1) - (b.element_bytes - 1), distance);
}

bool repeats_elements(const Footprint& tensor) {
    if (tensor.row_major || tensor.begin == tensor.end) return false;
    StridedSum sum;
    if (!sum.add(tensor)) return true;
    // Two indices meet if a step up one dimension is undone by steps either way along the smaller ones.
    Index smaller = 0;
    for (int i = sum.count - 1; i >= 0; --i) {
        StridedSum::Term term = sum.terms[i];
        if (term.stride == 0) return true;
        if (term.stride <= smaller) {
            sum.terms[i].most = term.most - 1;
            if (sum.reaches(i, smaller - term.stride, smaller - term.stride)) return true;
        }
        sum.terms[i].most = 2 * term.most;
        smaller += term.stride * term.most;
    }
    return false;
}

bool same_view(const Problem& problem, const View& a, const View& b) {
    if (a.data != b.data || a.dtype != b.dtype) return false;
    for (int i = 0; i < problem.rank; ++i)
        if (a.strides[i] != b.strides[i]) return false;
    return true;
}

// The caller knows new state that is written over the old by the name of that.
const char* name_of(const Request& request, const TensorRule& rule) {
    const bool is_over =
        rule.updates >= 0 && request.tensor(rule.updates).data == request.tensor(rule.slot).data;
    return request.names[is_over ? rule.updates : rule.slot];
}

} // namespace

void check_whole(const TensorArgument& tensor, const char* name, bool is_written) {
    const Footprint footprint = footprint_of(tensor, name);
    if (is_written && repeats_elements(footprint)) refuse("%s overlaps itself", name);
}

void check_items_apart(const Request& request) {
    struct Member {
        Footprint footprint;
        size_t item;
        const TensorRule* rule;
    };
    std::vector<Member> members;
    for (size_t item = 0; item < request.call.list_length; ++item)
        for (const TensorRule& rule : request.rules().tensors)
            if (const TensorArgument& own = request.tensors_of(item)[rule.slot];
                own.data && (rule.joins < 0 || item == 0))
                members.push_back({footprint_of(own, name_of(request, rule)), item, &rule});
    std::stable_sort(members.begin(), members.end(),
                     [](const Member& a, const Member& b) { return a.footprint.begin < b.footprint.begin; });

    // What overlaps within an item has been checked with it. So have joined tensors that are one view.
    const auto are_checked = [](const Member& a, const Member& b) {
        if (a.rule->joins < 0 && b.rule->joins < 0) return a.item == b.item;
        const Footprint &p = a.footprint, &q = b.footprint;
        return a.rule->joins == b.rule->joins && p.begin == q.begin &&
               std::equal(p.strides, p.strides + p.rank, q.strides, q.strides + q.rank);
    };
    const auto label = [&](const Member& member) {
        const std::string name = name_of(request, *member.rule);
        return member.rule->joins < 0 ? name + " of item " + std::to_string(member.item) : name;
    };

    // Those that may reach the present address. Inputs may overlap each other, and are often shared by all.
    std::vector<const Member*> inputs, results;
    for (const Member& member : members) {
        const auto check_against = [&](std::vector<const Member*>& open) {
            const auto has_ended = [&](const Member* own) {
                return own->footprint.end <= member.footprint.begin;
            };
            open.erase(std::remove_if(open.begin(), open.end(), has_ended), open.end());
            for (const Member* other : open)
                if (!are_checked(*other, member) && share_bytes(other->footprint, member.footprint))
                    refuse("%s overlaps %s", label(member).c_str(), label(*other).c_str());
        };
        check_against(results);
        if (member.rule->is(kResult)) check_against(inputs);
        (member.rule->is(kResult) ? results : inputs).push_back(&member);
    }
}

void check_overlap(const Request& request, const PassPlan& plan, const Problem& problem, Set cleared,
                   size_t workspace_bytes) {
    const int64_t length = static_cast<int64_t>(workspace_bytes), unit = 1;
    Footprint workspace =
        footprint_of({request.call.workspace, DType::int8, 1, &length, &unit, 1, 0}, "the workspace");
    Footprint footprints[kMaxSlots];
    const List<TensorRule>& rules = request.rules().tensors;
    for (const TensorRule& rule : rules) {
        const View& view = problem.views[rule.slot];
        if (!view.data) continue;
        const char* name = name_of(request, rule);
        const Footprint& own = footprints[rule.slot] = footprint_of(request.tensor(rule.slot), name);
        if (share_bytes(own, workspace)) refuse("%s overlaps the workspace", name);
        if (!rule.is(kResult)) continue;
        if (repeats_elements(own))
            refuse("%s overlaps itself: its strides repeat an element%s", name,
                   rule.updates < 0 ? "" : ", so it cannot be updated");

        for (const TensorRule* earlier = rules.begin(); earlier != &rule; ++earlier) {
            const View& other = problem.views[earlier->slot];
            if (!other.data) continue;
            bool in_place = !earlier->is(kResult) && same_view(problem, view, other);
            if (in_place && !contains(cleared, rule.slot) && runs_in_place(plan, rule.slot, earlier->slot))
                continue;
            if (share_bytes(own, footprints[earlier->slot]))
                refuse(in_place ? "%s overlaps %s, and cannot be computed in place on it" : "%s overlaps %s",
                       name, name_of(request, *earlier));
        }
    }
}

} // namespace opsmith
