#pragma once

#include "cc/core/combiner.h"
#include "cc/core/plan.h"
#include "cc/cpu/runtime/context.h"

namespace segops {

// As ReduceSegments, for weights with several heads.
Status ReduceHeads(CpuContext& context, const SegmentPlan& plan, const Reduction& reduction,
                   const Table& table, Matrix out);

}  // namespace segops
