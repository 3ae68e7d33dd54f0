// A call over lists as a call for each item, with its own stretch of each tensor that joins an axis.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "host/api/request.h"
#include "host/api/status.h"
#include "host/launch/problem.h"

namespace opsmith {

class Items {
  public:
    // Refuses items that do not fill the joined tensors.
    explicit Items(const Request& list);

    // Hands an item's request to `serve`, and names the item in a refusal.
    template <class Serve> void visit(size_t item, const Trace* trace, Serve serve) const try {
        Call call = list_.call;
        call.tensors = &tensors_[item * list_.op.slots.count], call.trace = trace;
        serve(Request{list_.op, call, list_.names, list_.nullable, list_.workspace});
    } catch (const Failure& failure) {
        throw Failure(failure.status, "item " + std::to_string(item) + " of the lists: " + failure.what());
    }

  private:
    void share_out(const TensorRule& rule);

    const Request& list_;
    std::vector<TensorArgument> tensors_;
    std::deque<std::vector<int64_t>> stretches_; // their dimensions
};

} // namespace opsmith
