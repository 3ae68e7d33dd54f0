#include "fiber.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include <new>

#if defined(__SANITIZE_ADDRESS__)
#define OPSMITH_ASAN
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define OPSMITH_ASAN
#endif
#endif

#ifdef OPSMITH_ASAN
#include <sanitizer/asan_interface.h>
#include <sanitizer/common_interface_defs.h>
#endif

#ifndef OPSMITH_UCONTEXT
// Pushes the callee-saved registers, trades stack pointers and pops the other fiber's registers.
// `next` is left in the first argument's register, which is how Fiber::start receives it.
extern "C" __attribute__((visibility("hidden"))) void opsmith_swap_stacks(void* next, void** save, void* load);

asm(R"(
    .pushsection .text
    .globl opsmith_swap_stacks
    .hidden opsmith_swap_stacks
    .type opsmith_swap_stacks, %function
    .p2align 4
opsmith_swap_stacks:
)"
#ifdef __x86_64__
    R"(
    .irp name, rbp, rbx, r12, r13, r14, r15
    pushq %\name
    .endr
    movq %rsp, (%rsi)
    movq %rdx, %rsp
    .irp name, r15, r14, r13, r12, rbx, rbp
    popq %\name
    .endr
    ret
)"
#else
    R"(
    stp x29, x30, [sp, -160]!
    stp x19, x20, [sp, 16]
    stp x21, x22, [sp, 32]
    stp x23, x24, [sp, 48]
    stp x25, x26, [sp, 64]
    stp x27, x28, [sp, 80]
    stp d8, d9, [sp, 96]
    stp d10, d11, [sp, 112]
    stp d12, d13, [sp, 128]
    stp d14, d15, [sp, 144]
    mov x9, sp
    str x9, [x1]
    mov sp, x2
    ldp x19, x20, [sp, 16]
    ldp x21, x22, [sp, 32]
    ldp x23, x24, [sp, 48]
    ldp x25, x26, [sp, 64]
    ldp x27, x28, [sp, 80]
    ldp d8, d9, [sp, 96]
    ldp d10, d11, [sp, 112]
    ldp d12, d13, [sp, 128]
    ldp d14, d15, [sp, 144]
    ldp x29, x30, [sp], 160
    ret
)"
#endif
    R"(
    .size opsmith_swap_stacks, . - opsmith_swap_stacks
    .popsection
)");
#endif

namespace opsmith::emulator {

// Only the pages that a kernel touches take memory. One spare stack lies below the first.
Stacks::Stacks(unsigned count) : bytes_((count + 1) * kBytesEach) {
    void* mapping = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapping == MAP_FAILED) throw std::bad_alloc();
    madvise(mapping, bytes_, MADV_NOHUGEPAGE);
    mapping_ = static_cast<char*>(mapping);
}

Stacks::~Stacks() {
#ifdef OPSMITH_ASAN
    // The fibers never return from their frames, so their red zones would outlive the mapping.
    __asan_unpoison_memory_region(mapping_, bytes_);
#endif
    munmap(mapping_, bytes_);
}

Fiber::Fiber(Entry entry, const Stacks& stacks, unsigned number)
    : entry_(entry), limit_(stacks.bottom(number)), stack_bottom_(limit_), stack_bytes_(Stacks::kBytesEach) {
    // Equal offsets would put the top frames of all fibers into the same few cache sets.
    prepare(limit_ + stack_bytes_ - number % 64 * 17 * 64);
}

void Fiber::switch_to(Fiber& next) {
    if (uintptr_t(__builtin_frame_address(0)) < uintptr_t(limit_)) {
        fputs("opsmith: a kernel overflowed its stack on the emulator\n", stderr);
        abort();
    }
#ifdef OPSMITH_ASAN
    next.resumed_by_ = this;
    __sanitizer_start_switch_fiber(&fake_stack_, next.stack_bottom_, next.stack_bytes_);
#endif
    swap(next);
    arrive();
}

void Fiber::arrive() {
#ifdef OPSMITH_ASAN
    __sanitizer_finish_switch_fiber(fake_stack_, &resumed_by_->stack_bottom_, &resumed_by_->stack_bytes_);
#endif
}

void Fiber::start(Fiber* self) {
    self->arrive();
    self->entry_();
}

#ifdef OPSMITH_UCONTEXT

// makecontext can pass only ints.
static __thread Fiber* switching_to;

void Fiber::prepare(char* top) {
    getcontext(&context_);
    context_.uc_stack.ss_sp = limit_;
    context_.uc_stack.ss_size = top - limit_;
    makecontext(&context_, [] { start(switching_to); }, 0);
}

void Fiber::swap(Fiber& next) {
    switching_to = &next;
    swapcontext(&context_, &next.context_);
}

#else

// Lays out the frame that opsmith_swap_stacks pops, with zeroed registers and `start` to return to.
void Fiber::prepare(char* top) {
#ifdef __x86_64__
    constexpr int kWords = 8, kReturnWord = 6; // the eighth word aligns the stack as a call would
#else
    constexpr int kWords = 20, kReturnWord = 1;
#endif
    uintptr_t* frame = reinterpret_cast<uintptr_t*>(top) - kWords;
    frame[kReturnWord] = reinterpret_cast<uintptr_t>(&start);
    stack_pointer_ = frame;
}

void Fiber::swap(Fiber& next) { opsmith_swap_stacks(&next, &stack_pointer_, next.stack_pointer_); }

#endif

} // namespace opsmith::emulator
