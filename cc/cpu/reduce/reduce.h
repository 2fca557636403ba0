#pragma once

#include "cc/core/combiner.h"
#include "cc/core/plan.h"
#include "cc/cpu/runtime/context.h"

namespace segops {

// Float sums move to double precision after this many terms. Segments are cut for threading at
// multiples of it, so one rule both bounds the rounding error and balances skewed work.
constexpr int64_t kPieceEntries = 256;

// Writes every row of `out`, which must not be empty. The order of additions depends on `plan`
// alone, never on the thread count. Returns BadValue() if a row is outside `table`.
// For real floats and one head, `table` and `out` may have gaps.
Status ReduceSegments(CpuContext& context, const SegmentPlan& plan, const Reduction& reduction,
                      Table table, Matrix out);

// As ReduceSegments for a float sum with one head, on this thread. The offsets may start anywhere.
Status SumSegmentsHere(CpuContext& context, const SegmentPlan& plan, const Table& table,
                       Matrix out);

// Recasts a sum of complex rows as a sum of real rows twice as long.
void SplitComplexSum(Combiner combiner, Table* table, Matrix* out);

}  // namespace segops
