#pragma once

#include "cc/core/combiner.h"
#include "cuda/entries.h"

namespace segops::gpu {

// Entries with keys write the rows of `out` whose keys occur. Others write every row, or if
// `skips_empty`, those whose runs keep an entry. `out` may have gaps.
struct ReduceJob {
  SortedEntries entries;
  Reduction reduction;
  Table table;
  Matrix out;
  bool skips_empty = false;
};

// Jobs of one type, fold and alignment share their launches. All or none have keys.
void ReduceRuns(Execution& execution, Span<const ReduceJob> jobs);

inline void ReduceRuns(Execution& execution, const SortedEntries& entries,
                       const Reduction& reduction, const Table& table, Matrix out) {
  const ReduceJob job{entries, reduction, table, out};
  ReduceRuns(execution, {&job, 1});
}

// For entries with keys. Writes every row of `out`.
void Reduce(Execution& execution, const SortedEntries& entries, const Reduction& reduction,
            const Table& table, Matrix out);

void FillValue(Execution& execution, const EmptyValue& value, Matrix out);

// Copies `row`, which is scratch memory, to every row of `out`.
void FillRows(Execution& execution, const char* row, Matrix out);

// Refuses what CheckReduction does, and complex data.
Status CheckGpuReduction(const Reduction& reduction, DType dtype, int weight_size);

// The part of ReduceRuns for integers.
void ReduceIntegerRuns(Execution& execution, const ReduceJob& job);

// Each entry's one weight, or 1, times the factor that brings its row's norm down to `max_norm`.
const void* ClippedWeights(Execution& execution, const SortedEntries& entries, const Table& table,
                           double max_norm);

}  // namespace segops::gpu
