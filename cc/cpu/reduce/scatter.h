// Reductions over unsorted keys that fold each entry straight into its segment, with no sort.
// Both write every row of `out`, give the same bits on any number of threads, and return
// BadValue() for a key or row out of range. Of weighted reductions they take only the sum.
#pragma once

#include "cc/core/combiner.h"
#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/runtime/context.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/cpu/simd/wide.h"

namespace segops {

struct ScatterJob {
  const Keys& keys;
  IndexArray rows;  // Absent when entry i reads row i.
  Weights weights;
  const Reduction& reduction;
  Table table;
  Matrix out;

  // Whether an accumulator that took no entry finishes as the empty value by itself.
  bool GapsFillThemselves() const {
    const Fold fold = FoldOf(reduction.combiner);
    // A float's extremes are infinite, and the neutral values finite.
    if (IsFloat(out.dtype) && (fold == Fold::kMax || fold == Fold::kMin)) return false;
    return reduction.empty_value == EmptyValue::Neutral(reduction.combiner, out.dtype);
  }

  bool NeedsCounts() const { return Divides(reduction.combiner) || !GapsFillThemselves(); }

  // Every task merges a copy of the output or reads all the keys, so a job must be four times the
  // usual size to gain from them. Gathered rows cost more, for their cache misses.
  int64_t MostTasks() const {
    const int64_t cost = table.row_bytes() + kEntryOverhead / 2;
    return TaskCount(keys.size() + out.rows, rows.present() ? cost / 2 : cost / 4);
  }
};

// Cuts the entries into runs, each with its own copy of the output. For short rows or few
// segments.
Status ScatterByEntries(CpuContext& context, const ScatterJob& job);

// Whether those copies are summed in pieces, as RunningSums describes.
bool RunsCountPieces(const ScatterJob& job);

// Gives each thread a range of segments, whose entries it picks out of all the keys. For an output
// too large to copy.
Status ScatterBySegments(CpuContext& context, const ScatterJob& job);

// The entries of one block of keys that fall in a range of segments.
struct PickedEntries {
  // Returns false if a key in the block or a row picked is out of range.
  [[nodiscard]] bool Pick(const IndexKernels& kernels, const ScatterJob& job, int64_t first_entry,
                          const int64_t* keys, int64_t num_keys, int64_t first_segment,
                          int64_t end_segment);

  RowList rows(const ScatterJob& job) const {
    return {addresses, nullptr, weights.data, count, job.out.cols};
  }

  int64_t count;
  KeyBlock segments;  // Counted from the first of the range.
  Addresses addresses;
  Weights weights;

 private:
  alignas(8) char own_weights_[kBatchEntries * sizeof(double)];
};

}  // namespace segops
