#include "specialise.h"

#include <string.h>

#include <mutex>
#include <string>
#include <unordered_map>

namespace opsmith {
namespace {

constexpr size_t kMostAnswers = 4096;

// As render/kernels.py names it. A kernel that serves several types has the name of the widest.
std::string name_of(const KernelPlan& kernel, KernelAddress address) {
    for (const auto& [schedule, kernels] : kernel.schedules) {
        const char* const suffix = address == kernels.float64    ? "_f64"
                                   : address == kernels.float32  ? "_f32"
                                   : address == kernels.bfloat16 ? "_bf16"
                                   : address == kernels.float16  ? "_f16"
                                                                 : nullptr;
        if (suffix) return std::string(kernel.name) + "_" + schedule.name + suffix;
    }
    throw Failure(Failure::unknown, "a kernel is missing from its own table");
}

template <class Ask> const Specialised* remembered(const std::string& key, Ask ask) {
    static std::mutex mutex;
    static std::unordered_map<std::string, const Specialised*> answers;
    std::unique_lock<std::mutex> lock(mutex);
    if (const auto found = answers.find(key); found != answers.end()) return found->second;
    lock.unlock(); // Other threads go on while this one waits for the compiler.
    const Specialised* const answer = ask();
    lock.lock();
    if (answers.size() >= kMostAnswers) answers.clear();
    return answers[key] = answer;
}

} // namespace

bool may_specialise(const Job& job) {
    return job.how.specialiser && job.layout.rows * job.layout.columns > 0;
}

Word& FixedWords::word_at(const void* field) {
    return words[(static_cast<const char*>(field) - arguments) / sizeof(Word)];
}

FixedWords::FixedWords(const Job& job, const void* given, const Scalar* scalars, const Operand* operands)
    : job(job), arguments(static_cast<const char*>(given)),
      count(int(&word_at(operands + job.layout.count) - words)) {
    memcpy(words, arguments, count * sizeof(Word));
    memset(&word_at(scalars + job.scalars.count), 0, (kMaxScalars - job.scalars.count) * sizeof(Scalar));
    for (int i = 0; i < job.layout.count; ++i) keep_live(operands[i].data);
    for (int i = 0; i < job.kernel.scalars.count; ++i) {
        const ScalarSource::Kind kind = job.kernel.scalars[i].kind;
        if (kind == ScalarSource::table && scalars[i].dtype != DType::none) keep_live(scalars[i].data);
        if (kind != ScalarSource::real_param && kind != ScalarSource::integer_param) continue;
        keep_live(scalars[i].integer);
        word_at(&scalars[i].single) = 0;
    }
}

FixedWords& FixedWords::keep_live(const Index& number) {
    word_at(&number) = 0;
    return *this;
}

FixedWords& FixedWords::keep_live(char* const& address) {
    if (address) word_at(&address) = kChunkBytes + reinterpret_cast<Word>(address) % kChunkBytes;
    return *this;
}

bool FixedWords::start(KernelAddress general, const Grid& grid, bool holds_rows) const {
    const Launch& how = job.how;
    const auto ask = [&] {
        return how.specialiser->find(name_of(job.kernel, general).c_str(), grid.threads, words, count);
    };
    const Word head[] = {reinterpret_cast<Word>(general), grid.threads};
    std::string key(reinterpret_cast<const char*>(head), sizeof head);
    key.append(reinterpret_cast<const char*>(words), count * sizeof(Word));
    const Specialised* const kernel = how.trace ? ask() : remembered(key, ask);
    if (!kernel) return false;
    how.trace ? how.trace->launched(&grid, holds_rows)
              : kernel->launch(how.device, kernel->address, grid, arguments, how.stream);
    return true;
}

} // namespace opsmith
