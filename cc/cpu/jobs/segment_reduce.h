// Reductions by segment id, and the choice of how to run each.
#pragma once

#include "cc/core/combiner.h"
#include "cc/core/plan.h"
#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/runtime/context.h"

namespace segops {

// As Engine::SegmentReduce, for keys in any order. `out` must not be empty, and bad input gives
// BadValue().
Status ReduceByKey(CpuContext& context, const Keys& keys, const IndexArray& rows, Weights weights,
                   const Reduction& reduction, Table table, Matrix out);

}  // namespace segops
