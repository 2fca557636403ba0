// All that the host's side of the engine needs from CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "cc/core/arithmetic.h"
#include "cc/core/status.h"

struct CUstream_st;

namespace segops::gpu {

using Stream = CUstream_st*;

// Says why this build's kernels cannot run on the cards that CUDA shows. With no card, it passes.
Status CheckCards();

// All but Synchronize only put work on the stream.
Status SetBytes(Stream stream, void* target, int value, int64_t bytes);
// Either side of a copy may be in the host's memory.
Status CopyBytes(Stream stream, const void* source, int64_t bytes, void* target);
Status CopyRows(Stream stream, const char* source, int64_t source_pitch, char* target,
                int64_t target_pitch, int64_t rows, int64_t bytes);
// Destroys `owner` when the work before it is done.
Status ReleaseLater(Stream stream, std::shared_ptr<void> owner);
Status Synchronize(Stream stream);

constexpr int kWarpLanes = 32, kBlockWarps = 4, kBlockThreads = kWarpLanes * kBlockWarps;

// `entry` is a __global__ function of one argument.
Status Launch(Stream stream, const void* entry, int64_t blocks, const void* argument);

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

}  // namespace segops::gpu
