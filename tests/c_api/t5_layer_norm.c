/* A program written for MIOpen: T5LayerNorm forward and backward, checked against sums in double. */
#define MIOPEN_BETA_API 1
#include <math.h>
#include <miopen/miopen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef ON_CARD
/* The library's own way to a card's memory stands in for hipMalloc, so that no SDK is needed here. */
const char* opsmithDeviceAllocate(void** pointer, size_t bytes);
const char* opsmithDeviceCopy(void* to, const void* from, size_t bytes);
#define ALLOCATE(pointer, bytes) opsmithDeviceAllocate(pointer, bytes)
#define COPY opsmithDeviceCopy
#else
#define ALLOCATE(pointer, bytes) (*(pointer) = malloc(bytes))
#define COPY memcpy
#endif

enum { ROWS = 37, COLS = 100 };

static void check(miopenStatus_t status) {
    if (status == miopenStatusSuccess) return;
    printf("%s\n", miopenGetErrorString(status));
    exit(1);
}

static void* on_device(const void* values, size_t bytes) {
    void* pointer;
    ALLOCATE(&pointer, bytes + 1);
    if (values) COPY(pointer, values, bytes);
    return pointer;
}

static miopenTensorDescriptor_t describe(int rank, const int* dims) {
    miopenTensorDescriptor_t descriptor;
    check(miopenCreateTensorDescriptor(&descriptor));
    check(miopenSetTensorDescriptor(descriptor, miopenFloat, rank, dims, NULL));
    return descriptor;
}

static int is_wrong(float got, double want) { return !(fabs(got - want) <= 2e-6 * (1 + fabs(want))); }

int main(void) {
    static float x[ROWS][COLS], dy[ROWS][COLS], y[ROWS][COLS], dx[ROWS][COLS], weight[COLS], dw[COLS];
    static double want_dw[COLS];
    const int dims[] = {ROWS, COLS};
    const float epsilon = 1e-5f;
    for (int j = 0; j < COLS; ++j) {
        weight[j] = (float)cos(j);
        for (int i = 0; i < ROWS; ++i) {
            x[i][j] = (float)sin(i * COLS + j);
            dy[i][j] = (float)cos(3 * i + 7 * j);
        }
    }

    miopenHandle_t handle;
    check(miopenCreate(&handle));
    miopenTensorDescriptor_t whole = describe(2, dims), row = describe(1, dims), col = describe(1, dims + 1);
    void *d_x = on_device(x, sizeof x), *d_dy = on_device(dy, sizeof dy);
    void *d_weight = on_device(weight, sizeof weight), *d_rstd = on_device(NULL, ROWS * sizeof(float));
    void *d_y = on_device(NULL, sizeof y), *d_dx = on_device(NULL, sizeof dx);
    void* d_dw = on_device(NULL, sizeof dw);
    const miopenNormMode_t mode = MIOPEN_WEIGHT_BIAS_T5;
    size_t bytes;
    check(miopenT5LayerNormForward(handle, mode, whole, d_x, col, d_weight, epsilon, whole, d_y, row,
                                   d_rstd));
    check(miopenGetT5LayerNormBackwardWorkspaceSize(handle, mode, whole, whole, col, row, whole, col,
                                                    &bytes));
    check(miopenT5LayerNormBackward(handle, mode, on_device(NULL, bytes), bytes, whole, d_dy, whole, d_x, col,
                                    d_weight, row, d_rstd, whole, d_dx, col, d_dw));
    COPY(y, d_y, sizeof y);
    COPY(dx, d_dx, sizeof dx);
    COPY(dw, d_dw, sizeof dw);

    int wrong = 0;
    for (int i = 0; i < ROWS; ++i) {
        double square = 0, along = 0;
        for (int j = 0; j < COLS; ++j) {
            square += (double)x[i][j] * x[i][j] / COLS;
            along += (double)dy[i][j] * weight[j] * x[i][j] / COLS;
        }
        const double r = 1 / sqrt(square + epsilon);
        for (int j = 0; j < COLS; ++j) {
            wrong += is_wrong(y[i][j], r * x[i][j] * weight[j]);
            wrong += is_wrong(dx[i][j], r * dy[i][j] * weight[j] - r * r * r * x[i][j] * along);
            want_dw[j] += r * dy[i][j] * x[i][j];
        }
    }
    for (int j = 0; j < COLS; ++j) wrong += is_wrong(dw[j], want_dw[j]);
    printf("%d of %d values are wrong\n", wrong, (2 * ROWS + 1) * COLS);

    check(miopenDestroyTensorDescriptor(whole));
    check(miopenDestroyTensorDescriptor(row));
    check(miopenDestroyTensorDescriptor(col));
    check(miopenDestroy(handle));
    return wrong != 0;
}
