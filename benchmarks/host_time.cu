// Host time of a C call, beside that of launching an empty kernel with as many bytes of arguments.
//
//   opsmith build t5_layer_norm --target nvidia --out lib
//   nvcc -O2 benchmarks/host_time.cu -Ilib/include -Llib/lib -lopsmith -o host_time
//   LD_LIBRARY_PATH=lib/lib ./host_time
#include <miopen/miopen.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

struct Payload {
    char bytes[1272];
};

__global__ void empty(Payload) {}

// The median of many short bursts: in a long one the launch queue would fill, and the host would wait.
template <class Call> double microseconds(Call call) {
    constexpr int kBursts = 301, kCalls = 100;
    std::vector<double> times;
    for (int burst = 0; burst < kBursts; ++burst) {
        cudaDeviceSynchronize();
        const auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < kCalls; ++i) call();
        times.push_back(
            std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
    }
    std::nth_element(times.begin(), times.begin() + kBursts / 2, times.end());
    return times[kBursts / 2] / kCalls;
}

void check(miopenStatus_t status) {
    if (status == miopenStatusSuccess) return;
    std::fprintf(stderr, "%s\n", opsmithGetLastError());
    std::exit(1);
}

struct Tensor {
    miopenTensorDescriptor_t description;
    void* data;

    explicit Tensor(std::vector<int> dims) {
        size_t bytes;
        check(miopenCreateTensorDescriptor(&description));
        check(miopenSetTensorDescriptor(description, miopenBFloat16, int(dims.size()), dims.data(), nullptr));
        check(miopenGetTensorNumBytes(description, &bytes));
        cudaMalloc(&data, bytes);
        cudaMemset(data, 0x3c, bytes);
    }
};

void time_calls(miopenHandle_t handle, int rows, int backward_launches) {
    const Tensor x({rows, 4096}), y({rows, 4096}), dx({rows, 4096}), weight({4096}), dweight({4096}),
        rstd({rows});
    size_t workspace_bytes;
    void* workspace;
    check(miopenGetT5LayerNormBackwardWorkspaceSize(handle, MIOPEN_WEIGHT_BIAS_T5, y.description,
                                                    x.description, weight.description, rstd.description,
                                                    dx.description, dweight.description, &workspace_bytes));
    cudaMalloc(&workspace, workspace_bytes);

    const double launch = microseconds([] { empty<<<8, 512>>>({}); });
    const double forward = microseconds([&] {
        check(miopenT5LayerNormForward(handle, MIOPEN_WEIGHT_BIAS_T5, x.description, x.data,
                                       weight.description, weight.data, 1e-5f, y.description, y.data,
                                       rstd.description, rstd.data));
    });
    const double backward = microseconds([&] {
        check(miopenT5LayerNormBackward(handle, MIOPEN_WEIGHT_BIAS_T5, workspace, workspace_bytes,
                                        y.description, y.data, x.description, x.data, weight.description,
                                        weight.data, rstd.description, rstd.data, dx.description, dx.data,
                                        dweight.description, dweight.data));
    });
    std::printf("%d x 4096; an empty launch takes %.2f us\n", rows, launch);
    std::printf("  forward:  %.2f us, %.2f beyond 1 launch\n", forward, forward - launch);
    std::printf("  backward: %.2f us, %.2f beyond %d\n", backward, backward - backward_launches * launch,
                backward_launches);
}

int main() {
    miopenHandle_t handle;
    check(miopenCreate(&handle));
    time_calls(handle, 8, 1);
    time_calls(handle, 256, 2); // with so many rows, a fold adds up the weight's gradient
}
