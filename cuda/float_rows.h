// The usual terms and sink of a fold: rows of a float table, and rows of a float output.
#pragma once

#include "cuda/floats.h"
#include "cuda/fold.h"

namespace segops::gpu {

template <class Format, int kSize, int kInFlight = 8>
struct FloatRows : TableRows {
  using Lane = Vector<Format, kSize>;
  using Value = typename Lane::Compute;
  using Raw = typename Lane::Raw;
  static constexpr int kWidth = kSize, kBatch = kInFlight;

  SEGOPS_DEVICE Raw Load(int64_t, int64_t, const char* row, int64_t col) const {
    return Lane::Load(row, col);
  }
  SEGOPS_DEVICE Value Get(const Raw& raw, int i) const { return Lane::Get(raw, i); }
};

template <class Format, Fold kFold>
struct StoreFloats {
  char* out;
  int64_t row_bytes;
  Combiner combiner = Combiner::kSum;
  bool weighted = false;

  template <class Value, int kWidth>
  SEGOPS_DEVICE void operator()(int64_t col, const Value (&values)[kWidth],
                                const Tally& tally) const {
    typename Format::Compute results[kWidth];
    if (kFold == Fold::kAdd && Divides(combiner)) {
      const Value divisor = Divisor(combiner, weighted ? tally.mass : tally.count);
      SEGOPS_UNROLL
      for (int i = 0; i < kWidth; ++i) results[i] = divisor == 0 ? 0 : values[i] / divisor;
    } else {
      SEGOPS_UNROLL
      for (int i = 0; i < kWidth; ++i) results[i] = values[i];
    }
    Vector<Format, kWidth>::Store(results, out + tally.key * row_bytes, col);
  }
};

}  // namespace segops::gpu
