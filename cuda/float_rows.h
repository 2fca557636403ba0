// The usual terms and sink of a fold: rows of a float table, and rows of a float output.
#pragma once

#include "cuda/floats.h"
#include "cuda/fold.h"

namespace segops::gpu {

template <class Format, int kSize>
struct FloatRows {
  using Lane = Vector<Format, kSize>;
  using Value = typename Lane::Compute;
  using Raw = typename Lane::Raw;
  // With 32 warps on a multiprocessor, that keeps 64 KB in flight, which covers memory's latency.
  static constexpr int kWidth = kSize, kBatch = 4, kElementBytes = Format::kBytes;
  static constexpr int kRegisters = Format::kBytes == 4 ? 64 : kUsualRegisters;

  SEGOPS_DEVICE Raw Load(int64_t, const char* row, int64_t col) const {
    return Lane::Load(row, col);
  }
  SEGOPS_DEVICE Value Get(const Raw& raw, int i) const { return Lane::Get(raw, i); }
};

// Where results go, a row for each key.
struct OutputRows {
  static constexpr int kRegisters = 0;

  char* data;
  int64_t stride;
  bool skips_empty = false;  // Otherwise a run that keeps no entry gives zeros.

  static OutputRows Of(const Matrix& out, bool skips_empty = false) {
    return {out.data, out.row_bytes() + out.gap, skips_empty};
  }

  // Null if this lane has nothing to write.
  template <class Folded>
  SEGOPS_DEVICE char* RowFor(const Run& run, const Folded& folded) const {
    if (run.key < 0 || !folded.slice.is_used || (!folded.tally.kept_any && skips_empty))
      return nullptr;
    return data + run.key * stride;
  }
};

template <class Format, Fold kFold>
struct StoreFloats : OutputRows {
  template <class Terms>
  SEGOPS_DEVICE void operator()(const FoldJob<Terms>& job, const Run& run, int64_t slice) const {
    auto folded = FoldRun<kFold>(job, run, slice);
    char* row = RowFor(run, folded);
    if (row == nullptr) return;
    bool is_zero = kFold != Fold::kAdd && !folded.tally.kept_any;
    auto& values = folded.values.at;
    if (kFold == Fold::kAdd && Divides(job.combiner)) {
      const typename Terms::Value divisor = Divisor(job.combiner, folded.tally.mass);
      SEGOPS_UNROLL
      for (auto& value : values) value /= divisor;
      is_zero = divisor == 0;
    }
    if (is_zero) {
      SEGOPS_UNROLL
      for (auto& value : values) value = 0;
    }
    Vector<Format, Terms::kWidth>::Store(values, row, folded.slice.col);
  }
};

}  // namespace segops::gpu
