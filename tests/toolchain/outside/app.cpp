#include <miopen/miopen.h>

#include <cstdio>

int main() {
    miopenHandle_t handle;
    miopenTensorDescriptor_t three;
    const int length = 3;
    float x[] = {1, 2, 3}, doubled[3], y[3];
    if (miopenCreate(&handle) || miopenCreateTensorDescriptor(&three) ||
        miopenSetTensorDescriptor(three, miopenFloat, 1, &length, nullptr) ||
        opsmithTwiceForward(handle, three, x, three, doubled) ||
        opsmithPowerForward(handle, three, doubled, three, y)) {
        std::puts(opsmithGetLastError());
        return 1;
    }
    std::printf("%g %g %g\n", y[0], y[1], y[2]);
}
