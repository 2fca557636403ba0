#include "cc/cpu/grouping/prepared.h"

#include "cc/core/checks.h"
#include "cc/cpu/reduce/rows.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {

Status OpenPrepared(CpuContext& context, const SegmentEntries& entries, int64_t num_segments,
                    bool as_positions, OwnedPlan* plan) {
  const PreparedPlan& prepared = *entries.prepared;
  const int64_t size = entries.segment_ids.size, kept = prepared.offsets[num_segments];
  plan->offsets = {prepared.offsets, num_segments + 1};
  if (kept > size || !CheckRowSplits(IndexArray::Of(plan->offsets), kept).ok()) return BadValue();
  plan->rows = IndexArray::Of({as_positions ? prepared.order : prepared.rows, kept});
  plan->weights = as_positions ? Weights() : entries.weights;
  const bool gathers = plan->weights.present() && prepared.weights == nullptr;
  if (gathers) SEGOPS_TRY(plan->own_weights.Allocate(context, kept, entries.weights.entry_bytes()));
  plan->weights.data = gathers ? plan->own_weights.data() : prepared.weights;
  if (!gathers && !as_positions) return {};
  return ForEachRange(context, kept, kEntryOverhead, [&](int64_t begin, int64_t end) {
    const int64_t* order = prepared.order + begin;
    if (!IndexKernelsFor(context.isa()).all_below(order, end - begin, size)) return BadValue();
    if (gathers) {
      GatherWeights(entries.weights, order, end - begin,
                    &plan->own_weights[begin * entries.weights.entry_bytes()]);
    }
    return Status();
  });
}

}  // namespace segops
