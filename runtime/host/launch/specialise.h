// Asks the caller's Specialiser for a kernel that is compiled for one launch's arguments.
// device/specialised.h is the kernel's side.
#pragma once

#include "schedule.h"

namespace opsmith {

// Whether the pass is large enough, and the caller has a compiler.
bool may_specialise(const Job& job);

class FixedWords {
    const Job& job;
    const char* const arguments;
    Word words[sizeof(Arguments<char[4096]>) / sizeof(Word)];
    const int count;

    Word& word_at(const void* field);
    FixedWords(const Job& job, const void* arguments, const Scalar* scalars, const Operand* operands);

  public:
    template <class Mapping>
    FixedWords(const Job& job, const Arguments<Mapping>& arguments)
        : FixedWords(job, &arguments, arguments.scalars, arguments.operands) {
        static_assert(__has_unique_object_representations(Mapping), "padding would tell equal calls apart");
    }

    // For the fields of a mapping. Those of the scalars and operands are known here.
    FixedWords& keep_live(const Index& number);
    FixedWords& keep_live(char* const& address);

    // Returns false, and launches nothing, if the caller compiles no such kernel.
    bool start(KernelAddress general, const Grid& grid, bool holds_rows) const;
};

// Starts a specialised kernel, or else the general one. `live` is the address in the mapping.
template <class Mapping>
void start_either(const Job& job, KernelAddress general, const Grid& grid,
                  const Arguments<Mapping>& arguments, char* const& live, bool holds_rows) {
    if (!may_specialise(job) || !FixedWords(job, arguments).keep_live(live).start(general, grid, holds_rows))
        job.start(general, grid, &arguments, holds_rows);
}

} // namespace opsmith
