// Lets a recent clang and recent device libraries work with the HIP 5 headers that Debian 12 ships.
// The build includes it ahead of each AMD source. With the compiler of any ROCm release it does nothing.
#pragma once

#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR < 6 && __clang_major__ >= 19

#ifndef __AMDGCN_WAVEFRONT_SIZE
#if defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)
#define __AMDGCN_WAVEFRONT_SIZE 32
#else
#define __AMDGCN_WAVEFRONT_SIZE 64
#endif
#endif

#if __clang_major__ >= 22
#define __llvm_amdgcn_rcp_f16(x) ((_Float16)1 / (x))
#define __llvm_amdgcn_rcp_2f16(x) ((_Float16)1 / static_cast<__half2_raw>(x).data)
#endif

#include <hip/hip_runtime.h>

// __syncthreads calls this, and the device libraries of ROCm 6 no longer have it.
extern "C" __device__ inline __attribute__((always_inline)) void
__atomic_work_item_fence(__cl_mem_fence_flags, __memory_order order, __memory_scope scope) {
    if (scope != __memory_scope_work_group) {
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
    } else if (order == __memory_order_acquire) {
        __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
    } else if (order == __memory_order_release) {
        __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    } else {
        __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
    }
}

#endif
