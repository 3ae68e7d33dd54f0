// The items of a call over lists that wait to be launched together.
#pragma once

#include "host/launch/schedule.h"
#include "mapping.h"

namespace opsmith {

class ItemBatch {
  public:
    // Launches the earlier items first if this one cannot join them.
    void add(const Job& job, KernelAddress address, Index blocks);
    void launch(const Device& device, void* stream, const Trace* trace);

  private:
    bool has_room_for(const Arguments<ListMapping>& item, const Job& job, Index blocks) const;

    Arguments<ListMapping> arguments_;
    KernelAddress address_ = nullptr;
    Index blocks_ = 0;
};

} // namespace opsmith
