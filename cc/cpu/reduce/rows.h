// Turning row numbers into the addresses that the SIMD kernels take.
#pragma once

#include <algorithm>

#include "cc/core/views.h"
#include "cc/cpu/simd/kernels.h"

namespace segops {

// Entries that go through a kernel at a time: few enough for their lists to stay in the first
// cache.
constexpr int64_t kBatchEntries = 1024;

// Locating a row and branching on it cost about as much as moving this many bytes.
constexpr int64_t kEntryOverhead = 32;

// Room for a batch of addresses and the kernels' lookahead.
using Addresses = const char * [kBatchEntries + kLookahead];

// Writes the addresses of rows[begin, begin + count), or of the rows so numbered if `rows` is
// absent. Returns false if one is outside the table; the addresses must then not be read.
[[nodiscard]] bool LocateRows(const IndexKernels& kernels, const Table& table,
                              const IndexArray& rows, int64_t begin, int64_t count,
                              const char** addresses);

// Fills the lookahead after `count` addresses, when nothing is known of what comes next.
inline void PadAddresses(const char** addresses, int64_t count, const char* filler) {
  std::fill_n(addresses + count, kLookahead, filler);
}

// Copies weights[positions[i]] to element i of `out`.
void GatherWeights(Weights weights, const int64_t* positions, int64_t count, void* out);

// Copies array[positions[i]] to out[i]. `out` may be `positions`.
void GatherIndices(const IndexArray& array, const int64_t* positions, int64_t count, int64_t* out);

}  // namespace segops
