// Runs the probe where Python cannot: exits with 0 if the results are right.
#include "probe.h"

int main() {
    const unsigned shape[] = {2, 128, 512, 1, 1};
    unsigned data[256];
    for (unsigned i = 0; i < 256; ++i) data[i] = i;
    if (!probeLaunch("barrier_for_odd_lanes", shape, data, nullptr)) return 1;
    if (probeLaunch("wave_sum", shape, data, nullptr) || probeLaunch("mirror", shape, data, nullptr)) return 1;
    int wrong = 0;
    for (unsigned i = 0; i < 256; ++i) wrong += data[i] != 64 * 63 / 2 + 64 * 64 * (i / 64 ^ 1);
    return wrong != 0;
}
