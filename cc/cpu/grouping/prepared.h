#pragma once

#include "cc/cpu/grouping/owned_plan.h"

namespace segops {

// Makes the plan of entries that were grouped beforehand, or returns BadValue() if that is
// malformed. Its rows are not checked. With `as_positions`, they are the entries' positions, and it
// has no weights.
Status OpenPrepared(CpuContext& context, const SegmentEntries& entries, int64_t num_segments,
                    bool as_positions, OwnedPlan* plan);

}  // namespace segops
