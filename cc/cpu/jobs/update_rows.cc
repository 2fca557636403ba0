#include "cc/cpu/jobs/update_rows.h"

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/first_sight.h"
#include "cc/cpu/reduce/reduce.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

bool AllRowsBelow(CpuContext& context, const SegmentPlan& plan, int64_t limit) {
  const ArrayKeys rows(context.isa(), plan.rows, limit);
  return rows.ForEachBlock(0, plan.num_entries(),
                           [&](int64_t, const int64_t* block, int64_t count) {
                             return IndexKernelsFor(context.isa()).all_below(block, count, limit);
                           });
}

}  // namespace

Status GroupedUpdate::Group(CpuContext& context, const SegmentEntries& entries,
                            int64_t num_segments, int64_t num_rows, SegmentIds known) {
  plan_ = OwnedPlan(entries.segment_ids, entries.weights);
  const IndexArray mask = known == SegmentIds::kInRange ? IndexArray() : entries.segment_ids;
  const ArrayKeys keys(context.isa(), entries.rows, num_rows, mask);
  SEGOPS_TRY(GroupInAnyOrder(context, keys, &plan_, &rows_, num_segments));
  // Without a mask, grouping has dropped any negative rows.
  if (!mask.present()) return plan_.num_entries() == keys.size() ? Status() : BadValue();
  const bool valid = known != SegmentIds::kUnchecked || AllRowsBelow(context, plan_, num_segments);
  return valid ? Status() : BadValue();
}

Status GroupedUpdate::Apply(CpuContext& context, const ConstMatrix& grads,
                            const UpdateTarget& target) const {
  // Sums of this size are still in cache when the update reads them.
  constexpr int64_t kBlockBytes = 64 << 10;
  if (grads.empty() || rows_.size() == 0) return {};
  const UpdateKernels kernels = UpdateKernelsFor(context.isa(), grads.dtype, target.rule);
  const DotKernel dot = FloatDotKernel(context.isa(), grads.dtype);
  const bool merges = plan_.rows.present() || plan_.weights.present() || grads.gap != 0 ||
                      rows_.size() < plan_.num_entries();
  const int64_t block_rows = std::max<int64_t>(kBlockBytes / grads.row_bytes(), 1);
  const int64_t cost = UpdateCost(target);
  return ForEachSegmentRange(context, plan_.offsets, cost, [&](int64_t first, int64_t last) {
    if (!merges && !target.rule.has_row_slot) {
      kernels.apply(target, rows_.data() + first, grads.row(first), last - first);
      return Status();
    }
    Buffer<char> sums;
    SEGOPS_TRY(sums.Allocate(context, std::min(block_rows, last - first), grads.row_bytes()));
    for (; first < last; first += block_rows) {
      const int64_t count = std::min(block_rows, last - first);
      if (merges) {
        const SegmentPlan part{plan_.offsets.from(first).first(count + 1), plan_.rows,
                               plan_.weights};
        SEGOPS_TRY(
            SumSegmentsHere(context, part, {grads}, {grads.dtype, sums.data(), count, grads.cols}));
      }
      if (target.rule.has_row_slot) {
        kernels.apply_to_rows(target, dot, &rows_[first], merges ? sums.data() : grads.row(first),
                              count, sums.data());
      }
      kernels.apply(target, &rows_[first], sums.data(), count);
    }
    return Status();
  });
}

int64_t UpdateCost(const UpdateTarget& target) {
  return (2 + target.rule.slots) * target.variable.row_bytes() / 2 + kEntryOverhead;
}

Status CpuEngine::UpdateRows(const RowUpdate& update) {
  const SegmentEntries entries{update.segment_ids, update.rows, update.weights};
  const int64_t num_segments = update.grads.rows, num_rows = update.variable.rows;
  SEGOPS_TRY(CheckReduction({}, update.grads.dtype, update.weights.element_size));
  GroupedUpdate grouped;
  SEGOPS_TRY(Explain(grouped.Group(context_, entries, num_segments, num_rows), [&] {
    return update.segment_ids.present() ? CheckEntries(entries, num_segments, num_rows)
                                        : CheckInRange(update.rows, num_rows);
  }));
  return grouped.Apply(context_, update.grads, update);
}

}  // namespace segops
