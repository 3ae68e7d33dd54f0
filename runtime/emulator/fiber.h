// Stacks that take turns on one host thread.
#pragma once

#include <stddef.h>

// swapcontext makes a system call at each switch, so it only serves where we have no switch of our own.
#if !defined(__ELF__) || !(defined(__x86_64__) || defined(__aarch64__))
#define OPSMITH_UCONTEXT
#endif

#ifdef OPSMITH_UCONTEXT
#include <ucontext.h>
#endif

namespace opsmith::emulator {

// The stacks of a block's fibers, in one mapping. A guard page for each would take two mappings a fiber, and
// Linux allows a process 65,530. So a fiber checks its own depth whenever it switches.
class Stacks {
public:
    static constexpr size_t kBytesEach = 512 << 10;

    explicit Stacks(unsigned count);
    ~Stacks();
    Stacks(const Stacks&) = delete;
    Stacks& operator=(const Stacks&) = delete;

    char* bottom(unsigned number) const { return mapping_ + (number + 1) * kBytesEach; }

private:
    size_t bytes_;
    char* mapping_;
};

class Fiber {
public:
    using Entry = void (*)();

    // Stands for the host thread's own stack.
    Fiber() = default;
    // Calls `entry`, which must not return, at the first switch to it.
    Fiber(Entry entry, const Stacks& stacks, unsigned number);
    Fiber(const Fiber&) = delete;
    Fiber& operator=(const Fiber&) = delete;

    // Called on the running fiber. Returns when another one switches back.
    void switch_to(Fiber& next);

private:
    static void start(Fiber* self);
    void prepare(char* top);
    void swap(Fiber& next);
    void arrive();

#ifdef OPSMITH_UCONTEXT
    ucontext_t context_{};
#else
    void* stack_pointer_ = nullptr;
#endif
    Entry entry_ = nullptr;
    char* limit_ = nullptr; // the lowest byte of its own stack

    // AddressSanitizer has to be told which stack is in use.
    const void* stack_bottom_ = nullptr;
    size_t stack_bytes_ = 0;
    void* fake_stack_ = nullptr;
    Fiber* resumed_by_ = nullptr;
};

} // namespace opsmith::emulator
