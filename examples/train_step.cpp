// One training step of a small network, through miopen.h alone:
//
//     batch norm -> ReLU -> max pooling -> dropout -> log-softmax -> the labels' mean loss, and then Adam
//
//     opsmith build batch_norm activation pooling dropout softmax op_tensor reduce fused_adam --out
//     build/step c++ examples/train_step.cpp -Ibuild/step/include -Lbuild/step/lib -lopsmith -o
//     build/step/train_step
//
// It prints the numbers that a test compares with PyTorch's. The buffers are host memory, as the emulator
// takes it. On a card they would come from hipMalloc.
#include <miopen/miopen.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kBatch = 4, kClasses = 3, kSide = 4;
float one = 1, zero = 0;

void check(miopenStatus_t status) {
    if (status == miopenStatusSuccess) return;
    std::fprintf(stderr, "%s\n", miopenGetErrorString(status));
    std::exit(1);
}

struct Tensor {
    Tensor(int n, int c, int side, float fill = 0) : values(n * c * side * side, fill), data(values.data()) {
        check(miopenCreateTensorDescriptor(&desc));
        check(miopenSet4dTensorDescriptor(desc, miopenFloat, n, c, side, side));
    }
    Tensor(const Tensor&) = delete;
    ~Tensor() { miopenDestroyTensorDescriptor(desc); }

    std::vector<float> values;
    float* data;
    miopenTensorDescriptor_t desc;
};

struct Images : Tensor {
    Images() : Tensor(kBatch, kClasses, kSide) {}
};
struct Scores : Tensor {
    Scores() : Tensor(kBatch, kClasses, 1) {}
};
struct PerChannel : Tensor {
    explicit PerChannel(float fill = 0) : Tensor(1, kClasses, 1, fill) {}
};

template <class Number> void print(const char* name, const std::vector<Number>& numbers) {
    std::printf("%s", name);
    for (Number number : numbers) std::printf(" %.9g", double(number));
    std::printf("\n");
}

// The sum of a * b.
float dot(miopenHandle_t handle, const Scores& a, const Scores& b) {
    Scores product;
    Tensor sum(1, 1, 1);
    check(miopenOpTensor(handle, miopenTensorOpMul, &one, a.desc, a.data, &one, b.desc, b.data, &zero,
                         product.desc, product.data));
    miopenReduceTensorDescriptor_t add;
    check(miopenCreateReduceTensorDescriptor(&add));
    check(miopenSetReduceTensorDescriptor(add, MIOPEN_REDUCE_TENSOR_ADD, miopenFloat, MIOPEN_PROPAGATE_NAN,
                                          MIOPEN_REDUCE_TENSOR_NO_INDICES, MIOPEN_32BIT_INDICES));
    size_t bytes;
    check(miopenGetReductionWorkspaceSize(handle, add, product.desc, sum.desc, &bytes));
    std::vector<char> workspace(bytes);
    check(miopenReduceTensor(handle, add, nullptr, 0, workspace.data(), bytes, &one, product.desc,
                             product.data, &zero, sum.desc, sum.data));
    miopenDestroyReduceTensorDescriptor(add);
    return sum.values[0];
}

void first_adam_step(miopenHandle_t handle, PerChannel& parameter, const PerChannel& gradient) {
    PerChannel mean, square;
    check(miopenFusedAdam(handle, parameter.desc, parameter.data, gradient.desc, gradient.data, mean.desc,
                          mean.data, square.desc, square.data, nullptr, nullptr, nullptr, nullptr, 1, 0.1f,
                          0.9f, 0.999f, 0.01f, 0.1f, false, false, false, nullptr, nullptr, nullptr,
                          nullptr));
}

} // namespace

int main() {
    miopenHandle_t handle;
    check(miopenCreate(&handle));
    size_t bytes;

    miopenActivationDescriptor_t relu;
    check(miopenCreateActivationDescriptor(&relu));
    check(miopenSetActivationDescriptor(relu, miopenActivationRELU, 0, 0, 0));

    miopenPoolingDescriptor_t pool;
    check(miopenCreatePoolingDescriptor(&pool));
    check(miopenSet2dPoolingDescriptor(pool, miopenPoolingMax, kSide, kSide, 0, 0, 1, 1));

    miopenDropoutDescriptor_t dropout;
    check(miopenCreateDropoutDescriptor(&dropout));
    check(miopenDropoutGetStatesSize(handle, &bytes));
    std::vector<char> states(bytes);
    check(miopenSetDropoutDescriptor(dropout, handle, 0.25f, states.data(), bytes, 1, false, true,
                                     MIOPEN_RNG_PSEUDO_XORWOW));

    Images x, normed, active;
    Scores pooled, dropped, log_p;
    PerChannel scale(1), bias(0.5f), running_mean, running_var(1), mean, rstd;
    for (size_t i = 0; i < x.values.size(); ++i) x.values[i] = std::sin(0.37f * i * i) + 0.01f * i;
    check(miopenPoolingGetWorkSpaceSizeV2(pool, pooled.desc, &bytes));
    std::vector<unsigned char> winners(bytes);
    check(miopenDropoutGetReserveSpaceSize(pooled.desc, &bytes));
    std::vector<unsigned char> mask(bytes);

    check(miopenBatchNormalizationForwardTraining(
        handle, miopenBNSpatial, &one, &zero, x.desc, x.data, normed.desc, normed.data, scale.desc,
        scale.data, bias.data, 0.1, running_mean.data, running_var.data, 1e-5, mean.data, rstd.data));
    check(miopenActivationForward(handle, relu, &one, normed.desc, normed.data, &zero, active.desc,
                                  active.data));
    check(miopenPoolingForward(handle, pool, &one, active.desc, active.data, &zero, pooled.desc, pooled.data,
                               true, winners.data(), winners.size()));
    check(miopenDropoutForward(handle, dropout, pooled.desc, pooled.desc, pooled.data, dropped.desc,
                               dropped.data, mask.data(), mask.size()));
    check(miopenSoftmaxForward_V2(handle, &one, dropped.desc, dropped.data, &zero, log_p.desc, log_p.data,
                                  MIOPEN_SOFTMAX_LOG, MIOPEN_SOFTMAX_MODE_CHANNEL));

    // Sample n has the label n % kClasses.
    Scores dlog_p, ddropped, dpooled;
    Images dactive, dnormed, dx;
    PerChannel dscale, dbias;
    for (int n = 0; n < kBatch; ++n) dlog_p.values[n * kClasses + n % kClasses] = -1.0f / kBatch;
    const float loss = dot(handle, log_p, dlog_p);

    check(miopenSoftmaxBackward_V2(handle, &one, log_p.desc, log_p.data, dlog_p.desc, dlog_p.data, &zero,
                                   ddropped.desc, ddropped.data, MIOPEN_SOFTMAX_LOG,
                                   MIOPEN_SOFTMAX_MODE_CHANNEL));
    check(miopenDropoutBackward(handle, dropout, pooled.desc, ddropped.desc, ddropped.data, dpooled.desc,
                                dpooled.data, mask.data(), mask.size()));
    check(miopenPoolingBackward(handle, pool, &one, pooled.desc, pooled.data, dpooled.desc, dpooled.data,
                                active.desc, active.data, &zero, dactive.desc, dactive.data, winners.data()));
    check(miopenActivationBackward(handle, relu, &one, active.desc, active.data, dactive.desc, dactive.data,
                                   normed.desc, normed.data, &zero, dnormed.desc, dnormed.data));
    check(miopenBatchNormalizationBackward(handle, miopenBNSpatial, &one, &zero, &one, &zero, x.desc, x.data,
                                           dnormed.desc, dnormed.data, dx.desc, dx.data, scale.desc,
                                           scale.data, dscale.data, dbias.data, 1e-5, mean.data, rstd.data));
    first_adam_step(handle, scale, dscale);
    first_adam_step(handle, bias, dbias);

    print("x", x.values);
    print("mask", mask);
    print("loss", std::vector<float>{loss});
    print("dx", dx.values);
    print("running_mean", running_mean.values);
    print("running_var", running_var.values);
    print("weight", scale.values);
    print("bias", bias.values);

    miopenDestroyDropoutDescriptor(dropout);
    miopenDestroyPoolingDescriptor(pool);
    miopenDestroyActivationDescriptor(relu);
    miopenDestroy(handle);
}
