#pragma once

#include "cc/core/combiner.h"
#include "cuda/sorted_entries.h"

namespace segops::gpu {

// Writes row k of `out` for each key k that keeps an entry, and leaves the other rows.
void ReduceRuns(Execution& execution, const SortedEntries& entries, const Reduction& reduction,
                const Table& table, Matrix out);

// Writes every row of `out`.
void Reduce(Execution& execution, const SortedEntries& entries, const Reduction& reduction,
            const Table& table, Matrix out);

void FillValue(Execution& execution, const EmptyValue& value, Matrix out);

// Copies `row`, which is scratch memory, to every row of `out`.
void FillRows(Execution& execution, const char* row, Matrix out);

// Refuses what CheckReduction does, and complex data.
Status CheckGpuReduction(const Reduction& reduction, DType dtype, int weight_size);

// The part of ReduceRuns for integers.
void ReduceIntegerRuns(Execution& execution, const SortedEntries& entries, Combiner combiner,
                       const Table& table, Matrix out);

// Each entry's one weight, or 1, times the factor that brings its row's norm down to `max_norm`.
const void* ClippedWeights(Execution& execution, const SortedEntries& entries, const Table& table,
                           double max_norm);

}  // namespace segops::gpu
