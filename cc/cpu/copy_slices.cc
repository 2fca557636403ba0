#include "cc/cpu/copy_slices.h"

#include <algorithm>
#include <cstring>

#include "cc/cpu/simd/kernels.h"
#include "hwy/cache_control.h"

namespace segops {
namespace {

constexpr int64_t kCacheLine = 64;

// Copies slices of kBytes to 2 * kBytes as two overlapping moves of a fixed size, or as one if
// kExact. With kBytes 0, copies any size.
template <int64_t kBytes, bool kExact, bool kPrefetches>
void CopySlices(const char* __restrict params, const int64_t* __restrict slices, int64_t count,
                int64_t any_bytes, char* __restrict out) {
  const int64_t bytes = kExact ? kBytes : any_bytes;
  const int64_t distance = kBytes == 0 ? 8 : kLookahead;
  const int64_t prefetched = std::min<int64_t>(bytes, 16 * kCacheLine);
  const auto prefetch = [&](int64_t i) SEGOPS_PREFETCHES {
    const char* slice = params + std::max<int64_t>(slices[i], 0) * bytes;
    for (int64_t offset = 0; offset < prefetched; offset += kCacheLine) {
      hwy::Prefetch(slice + offset);
    }
    if (!kExact) hwy::Prefetch(slice + prefetched - 1);
  };
  const auto copy = [&](int64_t i) {
    char* target = out + i * bytes;
    if (HWY_UNLIKELY(slices[i] < 0)) return static_cast<void>(std::memset(target, 0, bytes));
    const char* slice = params + slices[i] * bytes;
    std::memcpy(target, slice, kBytes == 0 ? bytes : kBytes);
    if (kBytes != 0 && !kExact)
      std::memcpy(target + bytes - kBytes, slice + bytes - kBytes, kBytes);
  };
  int64_t i = 0;
  if (kPrefetches) {
    for (int64_t ahead = 0; ahead < std::min(distance, count); ++ahead) prefetch(ahead);
#pragma GCC unroll 2
    for (; i + distance < count; ++i) {
      prefetch(i + distance);
      copy(i);
    }
  }
#pragma GCC unroll 4
  for (; i < count; ++i) copy(i);
}

template <bool kPrefetches, int64_t kBytes = 1>
SliceCopier CopierFor(int64_t bytes) {
  if constexpr (kBytes > kCacheLine) {
    return &CopySlices<0, false, kPrefetches>;
  } else {
    return bytes == kBytes      ? &CopySlices<kBytes, true, kPrefetches>
           : bytes < 2 * kBytes ? &CopySlices<kBytes, false, kPrefetches>
                                : CopierFor<kPrefetches, 2 * kBytes>(bytes);
  }
}

}  // namespace

SliceCopier SliceCopierFor(int64_t slice_bytes, int64_t num_slices) {
  constexpr int64_t kCachedBytes = 512 << 10;
  return num_slices > kCachedBytes / slice_bytes ? CopierFor<true>(slice_bytes)
                                                 : CopierFor<false>(slice_bytes);
}

}  // namespace segops
