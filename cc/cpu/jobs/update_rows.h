#pragma once

#include "cc/core/engine.h"
#include "cc/cpu/grouping/owned_plan.h"

namespace segops {

// What is known of them, which spares passes.
enum class SegmentIds { kUnchecked, kInRangeOrDropped, kInRange };

// An update in two steps, so that everything can be checked before anything is written.
class GroupedUpdate {
 public:
  // Entry i brings weights[i] * grads[segment_ids[i]] to rows[i], as in RowUpdate. The arrays must
  // last until Apply. Returns BadValue() for a row or id that is out of range.
  Status Group(CpuContext& context, const SegmentEntries& entries, int64_t num_segments,
               int64_t num_rows, SegmentIds known = SegmentIds::kUnchecked);

  // Sums the gradients of each row, and updates it. `grads` may have gaps.
  Status Apply(CpuContext& context, const ConstMatrix& grads, const UpdateTarget& target) const;

 private:
  OwnedPlan plan_;
  Buffer<int64_t> rows_;
};

// Of one entry, in the units of TaskCount.
int64_t UpdateCost(const UpdateTarget& target);

}  // namespace segops
