// Cutting a job into tasks.
#pragma once

#include "cc/cpu/runtime/context.h"

namespace segops {

// How many tasks to cut a job into, from its size alone. An item's cost is the bytes it moves, or
// as many as could be moved in the time it takes. Small jobs get one task, and so one thread.
int64_t TaskCount(int64_t num_items, int64_t item_cost);

bool IsWorthThreads(int64_t cost);

using RangeTask = FunctionRef<Status(int64_t begin, int64_t end)>;

// Covers [0, num_items) with ranges of equal size.
Status ForEachRange(CpuContext& context, int64_t num_items, int64_t item_cost, RangeTask task);

// Measures work as entries plus kSegmentWork per segment.
constexpr int64_t kSegmentWork = 2;
inline int64_t TotalWork(Span<const int64_t> offsets) {
  return offsets.back() + kSegmentWork * (offsets.size() - 1);
}
// The last segment that begins with no more than `work` done; at TotalWork, one past the end.
int64_t SegmentAtWork(Span<const int64_t> offsets, int64_t work);

// Covers the segments with ranges of whole segments and about equal work.
Status ForEachSegmentRange(CpuContext& context, Span<const int64_t> offsets, int64_t entry_cost,
                           RangeTask task);

}  // namespace segops
