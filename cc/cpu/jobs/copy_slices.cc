#include "cc/cpu/jobs/copy_slices.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "cc/cpu/simd/kernels.h"
#include "hwy/cache_control.h"

namespace segops {
namespace {

constexpr int64_t kCacheLine = 64;

// Copies kBytes to 2 * kBytes as two overlapping moves of a fixed size, or as one if kExact. With
// kBytes 0, copies any size.
template <int64_t kBytes, bool kExact>
HWY_INLINE void CopySlice(const char* slice, int64_t bytes, char* target) {
  std::memcpy(target, slice, kBytes == 0 ? bytes : kBytes);
  if (kBytes != 0 && !kExact) std::memcpy(target + bytes - kBytes, slice + bytes - kBytes, kBytes);
}

template <int64_t kBytes, bool kExact, bool kPrefetches>
void CopySlices(const char* __restrict params, const int64_t* __restrict slices, int64_t count,
                int64_t any_bytes, char* __restrict out, int64_t out_stride) {
  const int64_t bytes = kExact ? kBytes : any_bytes;
  const int64_t distance = kBytes == 0 ? 8 : kBytes > kCacheLine ? 16 : kLookahead;
  const int64_t prefetched = std::min<int64_t>(bytes, 16 * kCacheLine);
  const auto prefetch = [&](int64_t i) SEGOPS_PREFETCHES {
    const char* slice = params + std::max<int64_t>(slices[i], 0) * bytes;
    for (int64_t offset = 0; offset < prefetched; offset += kCacheLine) {
      hwy::Prefetch(slice + offset);
    }
    if (!kExact) hwy::Prefetch(slice + prefetched - 1);
    // The hardware does not foresee stores that skip pages.
    for (int64_t offset = 0; out_stride != bytes && offset < prefetched; offset += kCacheLine) {
      hwy::Prefetch(out + i * out_stride + offset);
    }
  };
  const auto copy = [&](int64_t i) {
    char* target = out + i * out_stride;
    if (HWY_UNLIKELY(slices[i] < 0)) return static_cast<void>(std::memset(target, 0, bytes));
    CopySlice<kBytes, kExact>(params + slices[i] * bytes, bytes, target);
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

template <int64_t kBytes, bool kExact>
void PlaceSlices(const char* __restrict packed, const int64_t* __restrict slices, int64_t count,
                 int64_t any_bytes, char* __restrict params) {
  const int64_t bytes = kExact ? kBytes : any_bytes;
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    CopySlice<kBytes, kExact>(packed + i * bytes, bytes, params + slices[i] * bytes);
  }
}

// Calls `visit` with CopySlice's template arguments for `bytes`, as constants.
template <int64_t kBytes = 1, class Visitor>
auto VisitSize(int64_t bytes, const Visitor& visit) {
  if constexpr (kBytes > 2 * kCacheLine) {
    return visit(std::integral_constant<int64_t, 0>(), std::false_type());
  } else {
    constexpr std::integral_constant<int64_t, kBytes> kSize;
    return bytes == kBytes      ? visit(kSize, std::true_type())
           : bytes < 2 * kBytes ? visit(kSize, std::false_type())
                                : VisitSize<2 * kBytes>(bytes, visit);
  }
}

}  // namespace

SliceCopier SliceCopierFor(int64_t slice_bytes, int64_t num_slices) {
  constexpr int64_t kCachedBytes = 512 << 10;
  const bool prefetches = num_slices > kCachedBytes / slice_bytes;
  return VisitSize(slice_bytes, [prefetches](auto size, auto exact) -> SliceCopier {
    return prefetches ? &CopySlices<size, exact, true> : &CopySlices<size, exact, false>;
  });
}

SlicePlacer SlicePlacerFor(int64_t slice_bytes) {
  return VisitSize(slice_bytes,
                   [](auto size, auto exact) -> SlicePlacer { return &PlaceSlices<size, exact>; });
}

}  // namespace segops
