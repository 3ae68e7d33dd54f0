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

// Why a thread is not running: it has ended, or waits at a shuffle, for a word in memory, or at the barrier
// on some line. Or it has only to be resumed.
using Stop = int;
constexpr Stop kEnded = -1, kShuffle = -2, kPolling = -3, kReady = -4;

std::string describe(Stop stop) {
    if (stop == kEnded) return "has ended";
    return stop == kShuffle ? "waits at a shuffle" : "waits at the barrier on line " + std::to_string(stop);
}

struct Thread {
    Thread(Fiber::Entry entry, const Stacks& stacks, unsigned index)
        : fiber(entry, stacks, index), index(index) {}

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
        ++lanes_run_;
        thread.fiber.switch_to(enter_lane());
    }

    void pause_polling(bool is_again) {
        has_got_on_ |= !is_again;
        wave_polls_ = true;
        pause(kPolling);
    }

    unsigned shuffle_xor(unsigned bits, unsigned mask) {
        Thread& thread = *running_;
        thread.offered = bits;
        thread.mask = mask;
        pause(kShuffle);
        return thread.received;
    }

    unsigned wave_size() const { return wave_size_; }
    char* shared_memory() const { return shared_[member_].get(); }

  private:
    static void thread_main();
    void allocate(const Grid& grid);
    void run_team(unsigned first_block);
    bool run_block();
    bool run_wave(unsigned first_thread);
    void release(unsigned first_thread, unsigned count);
    Fiber& enter_lane();
    Stop common_stop(unsigned first_thread, unsigned count, unsigned step);
    [[noreturn]] void fail(const std::string& cause);

    struct Free {
        void operator()(char* memory) const { free(memory); }
    };

    Fiber host_;
    std::unique_ptr<Stacks> stacks_;
    std::vector<std::unique_ptr<Thread>> threads_; // of a team; kept from launch to launch
    std::vector<std::unique_ptr<char, Free>> shared_;

    Kernel kernel_ = nullptr;
    const void* argument_ = nullptr;
    Order order_ = Order::forward;
    unsigned wave_size_ = 0, rounds_ = 0;

    Thread* running_ = nullptr;
    unsigned first_thread_ = 0, lanes_run_ = 0, lane_flip_ = 0;
    unsigned member_ = 0; // the running block's place in its team
    bool wave_polls_ = false, has_got_on_ = false;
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
    const unsigned teams = grid.blocks / grid.team;
    for (unsigned nth = 0; nth < teams; ++nth) {
        for (const auto& shared : shared_) {
            if (shared) memset(shared.get(), 0xff, grid.shared_bytes);
        }
        run_team(nth_in_order(order, nth, teams, 0) * grid.team);
    }
}

void Scheduler::allocate(const Grid& grid) {
    const unsigned threads = grid.team * grid.threads;
    if (threads_.size() < threads) {
        threads_.clear();
        stacks_ = std::make_unique<Stacks>(threads);
        for (unsigned index = 0; index < threads; ++index) {
            threads_.push_back(std::make_unique<Thread>(&thread_main, *stacks_, index));
        }
    }
    shared_.resize(grid.team);
    for (auto& own : shared_) {
        // Of the exact size, so that AddressSanitizer sees an overrun.
        void* shared = nullptr;
        if (grid.shared_bytes && posix_memalign(&shared, 16, grid.shared_bytes) != 0) throw std::bad_alloc();
        own.reset(static_cast<char*>(shared));
    }
}

void Scheduler::run_team(unsigned first_block) {
    const unsigned members = shared_.size();
    release(0, members * blockDim.x);
    for (bool polls = true; polls;) {
        polls = has_got_on_ = false;
        const unsigned salt = rounds_;
        for (unsigned nth = 0; nth < members; ++nth) {
            member_ = nth_in_order(order_, nth, members, salt);
            blockIdx.x = first_block + member_;
            polls |= run_block();
        }
        if (polls && !has_got_on_) fail("deadlock: its team waits for words that no thread will write");
    }
}

// Returns whether it has stopped to poll. If not, it has ended.
bool Scheduler::run_block() {
    const unsigned waves = blockDim.x / wave_size_, first = member_ * blockDim.x;
    for (;;) {
        ++rounds_;
        lane_flip_ = nth_in_order(order_, 0, wave_size_, rounds_);
        bool polls = false;
        for (unsigned nth = 0; nth < waves; ++nth) {
            polls |= run_wave(first + nth_in_order(order_, nth, waves, rounds_) * wave_size_);
        }
        if (polls) return true;
        if (common_stop(first, waves, wave_size_) == kEnded) return false;
        release(first, blockDim.x);
    }
}

// Returns whether it has stopped to poll.
bool Scheduler::run_wave(unsigned first_thread) {
    first_thread_ = first_thread;
    for (;;) {
        lanes_run_ = 0, wave_polls_ = false;
        Fiber& first = enter_lane();
        if (&first == &host_) return false;
        host_.switch_to(first);
        if (wave_polls_) return true;
        has_got_on_ = true;
        if (common_stop(first_thread, wave_size_, 1) != kShuffle) return false;
        for (unsigned index = first_thread; index < first_thread + wave_size_; ++index) {
            Thread& thread = *threads_[index];
            if (thread.mask >= wave_size_) {
                fail("thread " + std::to_string(index % blockDim.x) +
                     " shuffles with a lane outside its wave");
            }
            thread.received = threads_[index ^ thread.mask]->offered;
            thread.stop = kReady;
        }
    }
}

void Scheduler::release(unsigned first_thread, unsigned count) {
    for (unsigned nth = 0; nth < count; ++nth) threads_[first_thread + nth]->stop = kReady;
}

// The next lane that can run, or the host thread if none is left.
Fiber& Scheduler::enter_lane() {
    for (; lanes_run_ < wave_size_; ++lanes_run_) {
        running_ = threads_[first_thread_ + (lanes_run_ ^ lane_flip_)].get();
        if (running_->stop != kReady && running_->stop != kPolling) continue;
        threadIdx.x = running_->index - member_ * blockDim.x;
        return running_->fiber;
    }
    return host_;
}

Stop Scheduler::common_stop(unsigned first_thread, unsigned count, unsigned step) {
    const Stop stop = threads_[first_thread]->stop;
    for (unsigned nth = 1; nth < count; ++nth) {
        const Thread& other = *threads_[first_thread + nth * step];
        if (other.stop == stop) continue;
        fail(std::string(stop == kShuffle || other.stop == kShuffle ? "divergent shuffle"
                                                                    : "divergent barrier") +
             ": thread " + std::to_string(first_thread % blockDim.x) + " " + describe(stop) +
             ", but thread " + std::to_string(other.index % blockDim.x) + " " + describe(other.stop));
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
void pause_polling(bool is_again) { active->pause_polling(is_again); }
char* shared_memory() { return active->shared_memory(); }

} // namespace opsmith::emulator
