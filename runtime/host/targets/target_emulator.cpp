// The target interface on the CPU. Kernels run before launch_kernel returns, so streams mean nothing.
#ifdef OPSMITH_EMULATOR

#include <stdlib.h>
#include <string.h>

#include <chrono>
#include <string>

#include "emulator/scheduler.h"
#include "target_limits.h"

namespace opsmith {
namespace {

using Clock = std::chrono::steady_clock;

std::string setting(const char* name, const char* fallback) {
    const char* value = getenv(name);
    return value && *value ? value : fallback;
}

int wave_size() {
    const std::string size = setting("OPSMITH_WAVE_SIZE", "64");
    if (size == "32") return 32;
    if (size == "64") return 64;
    throw Failure(Failure::bad_parm, "OPSMITH_WAVE_SIZE is '" + size + "'; it must be 32 or 64");
}

int compute_units() {
    const std::string text = setting("OPSMITH_COMPUTE_UNITS", "4");
    char* end = nullptr;
    const long units = strtol(text.c_str(), &end, 10);
    if (!*end && units >= 1 && units <= 64) return int(units);
    throw Failure(Failure::bad_parm,
                  "OPSMITH_COMPUTE_UNITS is '" + text + "'; it must be a number from 1 to 64");
}

emulator::Order wave_order() {
    const std::string order = setting("OPSMITH_WAVE_ORDER", "forward");
    if (order == "forward") return emulator::Order::forward;
    if (order == "reverse") return emulator::Order::reverse;
    if (order == "shuffled") return emulator::Order::shuffled;
    throw Failure(Failure::bad_parm,
                  "OPSMITH_WAVE_ORDER is '" + order + "'; it must be forward, reverse or shuffled");
}

} // namespace

// With so few compute units, small tensors already make the kernels loop over their grids.
Device current_device() {
    Device device{};
    device.compute_units = compute_units();
    device.threads_per_unit = 2048;
    device.wave_size = wave_size();
    device.shared_bytes = 64 << 10;
    device.max_cluster = 1;
    device.cooperates = true;
    return device;
}

void launch_kernel(const Device& device, KernelAddress kernel, const Grid& grid, const void* argument,
                   void*) {
    check_grid(device, grid);
    const auto function = reinterpret_cast<emulator::Kernel>(const_cast<void*>(kernel));
    emulator::run_grid(function, argument, grid, device.wave_size, wave_order());
}

void clear_memory(const Device&, void* memory, size_t bytes, void*) { memset(memory, 0, bytes); }

int resident_blocks(const Device& device, KernelAddress, const Grid& grid) {
    if (!block_fits(device, grid)) return 0;
    const int by_threads = device.threads_per_unit / grid.threads;
    const int by_shared = grid.shared_bytes ? device.shared_bytes / grid.shared_bytes : by_threads;
    return device.compute_units * (by_shared < by_threads ? by_shared : by_threads);
}

void* allocate_memory(size_t bytes) { return malloc(bytes); }
void free_memory(void* memory) noexcept { free(memory); }

Event create_event() { return new Clock::time_point; }
void destroy_event(Event event) noexcept { delete static_cast<Clock::time_point*>(event); }
void record_event(Event event, void*) { *static_cast<Clock::time_point*>(event) = Clock::now(); }

float elapsed_milliseconds(Event start, Event stop) {
    const auto elapsed = *static_cast<Clock::time_point*>(stop) - *static_cast<Clock::time_point*>(start);
    return std::chrono::duration<float, std::milli>(elapsed).count();
}

} // namespace opsmith

#endif
