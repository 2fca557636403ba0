// From a key per entry to a plan.
#pragma once

#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/grouping/owned_plan.h"

namespace segops {

// Whether a few keys spread over the list are in order. Cheap, and rarely true by chance.
bool LooksSorted(const Keys& keys);

// Gives `plan` a segment for each key below keys.limit(), and sets `sorted`, if the keys are in
// order and in range. Leaves its rows and weights.
Status SplitSorted(CpuContext& context, const Keys& keys, OwnedPlan* plan, bool* sorted);

// Gives `plan` a segment for each distinct key, listed in `distinct` in rising order. The rows and
// weights that `plan` came with, one per entry, move with their entries, whose order within a
// segment is kept. Returns BadValue() for a key out of range. Sorts only if it must.
// A positive `row_limit` makes rows outside [0, row_limit) an error too, and the sort faster.
Status GroupDistinct(CpuContext& context, const Keys& keys, OwnedPlan* plan,
                     Buffer<int64_t>* distinct, int64_t row_limit = 0);

// As GroupDistinct, with a segment for each key below keys.limit().
Status Group(CpuContext& context, const Keys& keys, OwnedPlan* plan, int64_t row_limit = 0);

// Writes where each entry's key stands among the `distinct` keys, or -1 for a dropped entry.
Status RankKeys(CpuContext& context, const Keys& keys, int64_t* ranks, Buffer<int64_t>* distinct);

// Writes the row of each of the plan's entries.
void WritePositions(CpuContext& context, const SegmentPlan& plan, int64_t* out);

// Writes every key, or returns BadValue() if one is negative or out of range.
Status WriteKeys(CpuContext& context, const TupleKeys& keys, int64_t* out);

}  // namespace segops
