// The reduce kernel, and the choice of its tile width.

#if defined(SEGOPS_SIMD_REDUCE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SEGOPS_SIMD_REDUCE_INL_H_
#undef SEGOPS_SIMD_REDUCE_INL_H_
#else
#define SEGOPS_SIMD_REDUCE_INL_H_
#endif

#include "cc/cpu/simd/row_loaders-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

// Stores `sum` at element `position` of the batch's output.
template <class T, class D>
HWY_INLINE void StoreResult(const SegmentBatch& batch, int64_t segment, int64_t position, D d,
                            hn::Vec<D> sum) {
  using Compute = ComputeT<T>;
  if constexpr (hwy::IsFloat<Compute>()) {
    if (batch.divisors != nullptr) {
      sum = hn::Div(sum, hn::Set(d, static_cast<const Compute*>(batch.divisors)[segment]));
    }
  }
  if (std::is_same_v<T, Compute> || batch.partial) {
    hn::StoreU(sum, d, reinterpret_cast<Compute*>(batch.out) + position);
  } else {
    StoreAs(sum, d, reinterpret_cast<T*>(batch.out) + position);
  }
}

// Holds a tile of kVectors vectors in registers across each segment. Where the width is no multiple
// of the tile, the last vector or tile overlaps the one before it, so nothing needs a mask.
template <class Loader, Fold kFold, bool kWeighted, int64_t kLanes, int64_t kVectors>
void ReduceRows(const SegmentBatch& shared_batch) {
  using T = typename Loader::Value;
  using Compute = ComputeT<T>;
  constexpr int64_t kTile = kLanes * kVectors;
  // A last half line is left to the next tile, or to the prefetch for rows that straddle lines.
  constexpr int64_t kPrefetchedBytes = std::max<int64_t>(Loader::ByteOf(kTile) - kCacheLine / 2, 1);
  const hn::CappedTag<Compute, kLanes> d;
  const SegmentBatch batch = shared_batch;  // A copy that stores cannot alias.
  const int64_t last_tile = std::max<int64_t>(batch.cols - kTile, 0);
  const int64_t last_vector = std::min(batch.cols, kTile) - kLanes;
  const bool straddles = StraddlesLines(Loader::ByteOf(batch.cols));
  const char* const* upcoming = batch.rows + kLookahead;
  const auto* weights = static_cast<const Compute*>(batch.weights);
  const int64_t first_entry = batch.offsets[0];

  int64_t begin = 0;
  for (int64_t segment = 0; segment < batch.num_segments; ++segment) {
    const int64_t end = batch.offsets[segment + 1] - first_entry;
    for (int64_t col = 0;; col = std::min(col + kTile, last_tile)) {
      hn::Vec<decltype(d)> sums[kVectors];
      HWY_UNROLL(16)
      for (int64_t v = 0; v < kVectors; ++v) sums[v] = hn::Set(d, Identity<kFold, Compute>());
      for (int64_t i = begin; i < end; ++i) {
        const char* ahead = upcoming[i] + Loader::ByteOf(col);
        HWY_UNROLL(16)
        for (int64_t b = 0; b < kPrefetchedBytes; b += kCacheLine) {
          hwy::Prefetch(ahead + b);
        }
        if (straddles) hwy::Prefetch(ahead + Loader::ByteOf(last_vector + kLanes - 1));

        const Loader row(batch.rows[i], col);
        const auto weight = kWeighted ? hn::Set(d, weights[i]) : hn::Zero(d);
        HWY_UNROLL(16)
        for (int64_t v = 0; v < kVectors; ++v) {
          const auto next = row.Load(d, v == kVectors - 1 ? last_vector : v * kLanes);
          sums[v] = FoldWeighted<kFold, kWeighted>(sums[v], next, weight);
        }
      }
      HWY_UNROLL(16)
      for (int64_t v = 0; v < kVectors; ++v) {
        const int64_t start = col + (v == kVectors - 1 ? last_vector : v * kLanes);
        StoreResult<T>(batch, segment, segment * batch.out_stride + start, d, sums[v]);
      }
      if (col == last_tile) break;
    }
    begin = end;
  }
}

template <Fold kFold, class D>
HWY_INLINE auto FoldLanes(D, hn::Vec<D> v) {
  if constexpr (HWY_MAX_LANES_D(D) == 1) {
    return v;
  } else {
    const hn::Half<D> half;
    return FoldLanes<kFold>(half, FoldIn<kFold>(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

// For contiguous scalars: vectors run along a segment instead of across a row.
template <class T, Fold kFold>
void ReduceScalars(const SegmentBatch& shared_batch) {
  using Compute = ComputeT<T>;
  constexpr int64_t kLanes = kFullLanes<T>;
  const hn::ScalableTag<Compute> d;
  const SegmentBatch batch = shared_batch;
  const T* values = reinterpret_cast<const T*>(batch.rows[0]);
  const auto identity = hn::Set(d, Identity<kFold, Compute>());

  for (int64_t segment = 0; segment < batch.num_segments; ++segment) {
    int64_t i = batch.offsets[segment];
    const int64_t end = batch.offsets[segment + 1];
    auto sum = identity;
    if (end - i > 4 * kLanes) {
      auto second = identity, third = identity, fourth = identity;
      for (; end - i > 4 * kLanes; i += 4 * kLanes) {
        sum = FoldIn<kFold>(sum, LoadAs(d, values + i));
        second = FoldIn<kFold>(second, LoadAs(d, values + i + kLanes));
        third = FoldIn<kFold>(third, LoadAs(d, values + i + 2 * kLanes));
        fourth = FoldIn<kFold>(fourth, LoadAs(d, values + i + 3 * kLanes));
      }
      sum = FoldIn<kFold>(FoldIn<kFold>(sum, second), FoldIn<kFold>(third, fourth));
    }
    for (; end - i > kLanes; i += kLanes) sum = FoldIn<kFold>(sum, LoadAs(d, values + i));

    // The last vector ends with the segment, and the lanes that precede `i` are masked out.
    auto tail = identity;
    if (HWY_LIKELY(end >= kLanes)) {
      tail = LoadAs(d, values + end - kLanes);
    } else {
      T padded[kLanes] = {};
      std::copy(values, values + end, padded + kLanes - end);
      tail = LoadAs(d, padded);
    }
    sum = FoldIn<kFold>(sum, hn::IfThenElse(hn::FirstN(d, kLanes - (end - i)), identity, tail));
    StoreResult<T>(batch, segment, segment * batch.out_stride, hn::CappedTag<Compute, 1>(),
                   FoldLanes<kFold>(d, sum));
  }
}

// Picks the kernel for a row width. Float sums and plain float32 get every tile size; the rest get
// powers of two, to bound the build time.
template <class Loader, Fold kFold, bool kWeighted>
class KernelChoice {
  using T = typename Loader::Value;

 public:
  static ReduceKernel For(const RowFormat& format) {
    if (format.contiguous_scalars) return &ReduceScalars<T, kFold>;
    if (format.cols < kFullLanes<T>) return ForShortRows<kFullLanes<T> / 2>(format.cols);
    const int64_t vectors = (format.cols + kFullLanes<T> - 1) / kFullLanes<T>;
    if constexpr (!kEverySize) return ForLongRows<kMaxVectors>(vectors);
    const int64_t tiles = (vectors + kMaxVectors - 1) / kMaxVectors;
    return ForLongRows<kMaxVectors>((vectors + tiles - 1) / tiles);
  }

 private:
  static constexpr bool kEverySize =
      kFold == Fold::kAdd ? hwy::IsFloat<ComputeT<T>>() : std::is_same_v<T, float> && !kWeighted;
  static constexpr int64_t kMaxVectors = sizeof(ComputeT<T>) >= 4 ? 8 : 4;

  template <int64_t kLanes>
  static ReduceKernel ForShortRows(int64_t cols) {
    if constexpr (kLanes == 1) {
      return &ReduceRows<Loader, kFold, kWeighted, 1, 1>;
    } else {
      if (cols < kLanes) return ForShortRows<kLanes / 2>(cols);
      if constexpr (kEverySize) {
        if (cols == kLanes) return &ReduceRows<Loader, kFold, kWeighted, kLanes, 1>;
      }
      return &ReduceRows<Loader, kFold, kWeighted, kLanes, 2>;
    }
  }

  template <int64_t kVectors>
  static ReduceKernel ForLongRows(int64_t vectors) {
    if constexpr (kVectors > 1) {
      if (vectors < kVectors)
        return ForLongRows<(kEverySize ? kVectors - 1 : kVectors / 2)>(vectors);
    }
    return &ReduceRows<Loader, kFold, kWeighted, kFullLanes<T>, kVectors>;
  }
};

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
