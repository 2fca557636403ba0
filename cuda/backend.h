// All that the kernels need from CUDA. A kernel is a functor of a thread number whose threads never
// communicate, so a second backend in tests/gpu runs the same code on the host, in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "cc/core/arithmetic.h"
#include "cc/core/status.h"

#ifdef __CUDACC__
#define SEGOPS_DEVICE __device__ __forceinline__
#define SEGOPS_UNROLL _Pragma("unroll")
#else
#define SEGOPS_DEVICE inline
#define SEGOPS_UNROLL
#endif

struct CUstream_st;

namespace segops::gpu {

using Stream = CUstream_st*;

// All but Synchronize only put work on the stream.
Status SetBytes(Stream stream, void* target, int value, int64_t bytes);
// Either side of a copy may be in the host's memory.
Status CopyBytes(Stream stream, const void* source, int64_t bytes, void* target);
Status CopyRows(Stream stream, const char* source, int64_t source_pitch, char* target,
                int64_t target_pitch, int64_t rows, int64_t bytes);
Status Synchronize(Stream stream);

// Without `data`, a call that takes a workspace only sets `bytes`.
struct Workspace {
  void* data = nullptr;
  size_t bytes = 0;
};

// Keys and payloads are both integers of 4 bytes, or both of 8.
struct Pairs {
  void* keys;
  void* payloads;
};

// A stable sort by the low `bits` bits of the keys.
Status SortPairs(Stream stream, Pairs input, Pairs output, int64_t count, int element_size,
                 int bits, Workspace* workspace);

// Replaces each of `count` integers of 4 or 8 bytes by its sum with those before it.
Status PrefixSum(Stream stream, void* values, int64_t count, int element_size,
                 Workspace* workspace);

#ifdef __CUDACC__

constexpr int kBlockThreads = 128;

template <class Kernel>
__global__ void __launch_bounds__(kBlockThreads)
    RunThreads(int64_t threads, const __grid_constant__ Kernel kernel) {
  const int64_t thread = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x;
  if (thread < threads) kernel(thread);
}

Status LaunchEntry(Stream stream, const void* entry, int64_t threads, const void* kernel);

template <class Kernel>
Status Launch(Stream stream, int64_t threads, const Kernel& kernel) {
  return LaunchEntry(stream, reinterpret_cast<const void*>(&RunThreads<Kernel>), threads, &kernel);
}

#else

Status Launch(Stream stream, int64_t threads, std::function<void(int64_t)> kernel);

#endif

}  // namespace segops::gpu
