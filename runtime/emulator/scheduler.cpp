// Each wave runs alone until it reaches a block barrier. That leaves waves as far out of step as a GPU
// may, so a missing barrier gives wrong numbers, which taking turns among all threads would hide.
#include "scheduler.h"

#include <stdlib.h>
#include <string.h>

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "emulator.h"
#include "fiber.h"
#include "host/launch/problem.h"

namespace opsmith::emulator {

__thread Coordinate threadIdx, blockIdx, blockDim, gridDim;

namespace {

// Why a thread is not running: it has ended, or waits at a shuffle or at the barrier on some line.
using Stop = int;
constexpr Stop kEnded = -1, kShuffle = -2;

std::string describe(Stop stop) {
    if (stop == kEnded) return "has ended";
    return stop == kShuffle ? "waits at a shuffle" : "waits at the barrier on line " + std::to_string(stop);
}

struct Thread {
    Thread(Fiber::Entry entry, const Stacks& stacks, unsigned index) : fiber(entry, stacks, index), index(index) {}

    Fiber fiber;
    unsigned index;
    Stop stop = kEnded;
    unsigned mask = 0, offered = 0, received = 0;
};

// Visits each of 0 .. count - 1 once.
unsigned nth_in_order(Order order, unsigned nth, unsigned count, unsigned salt) {
    if (order == Order::forward) return nth;
    if (order == Order::reverse) return count - 1 - nth;
    // These primes exceed any count, so stepping by one of them is a permutation.
    constexpr unsigned long long kSteps[] = {2654435761u, 2246822519u, 3266489917u, 4294967291u};
    const unsigned hash = (salt + 1) * 2654435761u >> 8;
    return (nth * kSteps[hash >> 22] + hash) % count;
}

class Scheduler {
public:
    void run(Kernel kernel, const void* argument, const Grid& grid, unsigned wave_size, Order order);

    // Hands over to the wave's next lane, or after the last one to the host thread.
    // Not inlined: the next launch may come from another host thread, whose threadIdx has another address.
    __attribute__((noinline)) void pause(Stop stop) {
        Thread& thread = *running_;
        thread.stop = stop;
        thread.fiber.switch_to(++lanes_run_ < wave_size_ ? enter_lane() : host_);
    }

    unsigned shuffle_xor(unsigned bits, unsigned mask) {
        Thread& thread = *running_;
        thread.offered = bits;
        thread.mask = mask;
        pause(kShuffle);
        return thread.received;
    }

    unsigned wave_size() const { return wave_size_; }
    char* shared_memory() const { return shared_.get(); }

private:
    static void thread_main();
    void allocate(const Grid& grid);
    void run_block();
    void run_wave(unsigned first_thread);
    Fiber& enter_lane();
    Stop common_stop(unsigned first_thread, unsigned count, unsigned step);
    [[noreturn]] void fail(const std::string& cause);

    struct Free {
        void operator()(char* memory) const { free(memory); }
    };

    Fiber host_;
    std::unique_ptr<Stacks> stacks_;
    std::vector<std::unique_ptr<Thread>> threads_; // kept from launch to launch
    std::unique_ptr<char, Free> shared_;

    Kernel kernel_ = nullptr;
    const void* argument_ = nullptr;
    Order order_ = Order::forward;
    unsigned wave_size_ = 0, rounds_ = 0;

    Thread* running_ = nullptr;
    unsigned first_thread_ = 0, lanes_run_ = 0, lane_flip_ = 0;
};

// A plain pointer, as a thread_local object would be checked for construction at every use.
__thread Scheduler* active;

void Scheduler::thread_main() {
    Scheduler& scheduler = *active;
    for (;;) {
        scheduler.kernel_(scheduler.argument_);
        scheduler.pause(kEnded);
    }
}

void Scheduler::run(Kernel kernel, const void* argument, const Grid& grid, unsigned wave_size, Order order) {
    kernel_ = kernel;
    argument_ = argument;
    wave_size_ = wave_size;
    order_ = order;
    rounds_ = 0;
    allocate(grid);
    blockDim.x = grid.threads;
    gridDim.x = grid.blocks;
    for (unsigned nth = 0; nth < grid.blocks; ++nth) {
        blockIdx.x = nth_in_order(order, nth, grid.blocks, 0);
        if (shared_) memset(shared_.get(), 0xff, grid.shared_bytes);
        run_block();
    }
}

void Scheduler::allocate(const Grid& grid) {
    if (threads_.size() < grid.threads) {
        threads_.clear();
        stacks_ = std::make_unique<Stacks>(grid.threads);
        for (unsigned index = 0; index < grid.threads; ++index) {
            threads_.push_back(std::make_unique<Thread>(&thread_main, *stacks_, index));
        }
    }
    // Of the exact size, so that AddressSanitizer sees an overrun.
    void* shared = nullptr;
    if (grid.shared_bytes && posix_memalign(&shared, 16, grid.shared_bytes) != 0) throw std::bad_alloc();
    shared_.reset(static_cast<char*>(shared));
}

void Scheduler::run_block() {
    const unsigned waves = blockDim.x / wave_size_;
    do {
        ++rounds_;
        lane_flip_ = nth_in_order(order_, 0, wave_size_, rounds_);
        for (unsigned nth = 0; nth < waves; ++nth) {
            run_wave(nth_in_order(order_, nth, waves, rounds_) * wave_size_);
        }
    } while (common_stop(0, waves, wave_size_) != kEnded);
}

void Scheduler::run_wave(unsigned first_thread) {
    first_thread_ = first_thread;
    for (;;) {
        lanes_run_ = 0;
        host_.switch_to(enter_lane());
        if (common_stop(first_thread, wave_size_, 1) != kShuffle) return;
        for (unsigned index = first_thread; index < first_thread + wave_size_; ++index) {
            Thread& thread = *threads_[index];
            if (thread.mask >= wave_size_) {
                fail("thread " + std::to_string(index) + " shuffles with a lane outside its wave");
            }
            thread.received = threads_[index ^ thread.mask]->offered;
        }
    }
}

Fiber& Scheduler::enter_lane() {
    running_ = threads_[first_thread_ + (lanes_run_ ^ lane_flip_)].get();
    threadIdx.x = running_->index;
    return running_->fiber;
}

Stop Scheduler::common_stop(unsigned first_thread, unsigned count, unsigned step) {
    const Stop stop = threads_[first_thread]->stop;
    for (unsigned nth = 1; nth < count; ++nth) {
        const Thread& other = *threads_[first_thread + nth * step];
        if (other.stop == stop) continue;
        fail(std::string(stop == kShuffle || other.stop == kShuffle ? "divergent shuffle" : "divergent barrier") +
             ": thread " + std::to_string(first_thread) + " " + describe(stop) + ", but thread " +
             std::to_string(other.index) + " " + describe(other.stop));
    }
    return stop;
}

void Scheduler::fail(const std::string& cause) {
    throw Failure(Failure::unknown, "emulator, block " + std::to_string(blockIdx.x) + ": " + cause);
}

} // namespace

void run_grid(Kernel kernel, const void* argument, const Grid& grid, int wave_size, Order order) {
    // The library keeps one scheduler between launches, however many host threads call it. One whose launch
    // fails is not kept, as its threads are stuck halfway through the kernel.
    static std::atomic<Scheduler*> idle{nullptr};
    std::unique_ptr<Scheduler> scheduler(idle.exchange(nullptr));
    if (!scheduler) scheduler = std::make_unique<Scheduler>();
    active = scheduler.get();
    scheduler->run(kernel, argument, grid, wave_size, order);
    delete idle.exchange(scheduler.release());
}

int wave_size() { return active->wave_size(); }
void __syncthreads(int line) { active->pause(line); }
unsigned shuffle_xor(unsigned bits, int mask) { return active->shuffle_xor(bits, mask); }
char* shared_memory() { return active->shared_memory(); }

} // namespace opsmith::emulator
