#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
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

Status CpuEngine::UpdateRows(const RowUpdate& update) {
  // Sums of this size are still in cache when the update reads them.
  constexpr int64_t kBlockBytes = 64 << 10;
  const ConstMatrix& grads = update.grads;
  const IndexArray& segment_ids = update.segment_ids;
  const auto check = [&] {
    if (!segment_ids.present()) return CheckInRange(update.rows, update.variable.rows);
    return CheckEntries({segment_ids, update.rows}, grads.rows, update.variable.rows);
  };
  SEGOPS_TRY(CheckReduction({}, grads.dtype, update.weights.element_size));
  if (grads.empty() || update.rows.size == 0) return check();

  // Every row and id is checked before anything is written. Grouping drops negative rows.
  OwnedPlan plan(segment_ids, update.weights);
  Buffer<int64_t> rows;
  const ArrayKeys keys(context_.isa(), update.rows, update.variable.rows, segment_ids);
  SEGOPS_TRY(Explain(GroupDistinct(context_, keys, &plan, &rows, grads.rows), check));
  if (segment_ids.present() ? !AllRowsBelow(context_, plan, grads.rows)
                            : plan.num_entries() < keys.size()) {
    return check();
  }

  const UpdateKernels kernels = UpdateKernelsFor(context_.isa(), grads.dtype, update.rule);
  const DotKernel dot = FloatDotKernel(context_.isa(), grads.dtype);
  const bool merges = plan.rows.present() || rows.size() < keys.size();
  const int64_t block_rows = std::max<int64_t>(kBlockBytes / grads.row_bytes(), 1);
  const int64_t cost = (2 + update.rule.slots) * grads.row_bytes() / 2 + kEntryOverhead;
  return ForEachSegmentRange(context_, plan.offsets, cost, [&](int64_t first, int64_t last) {
    if (!merges && !update.rule.has_row_slot) {
      kernels.apply(update, rows.data() + first, grads.row(first), last - first);
      return Status();
    }
    Buffer<char> sums;
    SEGOPS_TRY(sums.Allocate(context_, std::min(block_rows, last - first), grads.row_bytes()));
    for (; first < last; first += block_rows) {
      const int64_t count = std::min(block_rows, last - first);
      if (merges) {
        const SegmentPlan part{plan.offsets.from(first).first(count + 1), plan.rows, plan.weights};
        SEGOPS_TRY(SumSegmentsHere(context_, part, {grads},
                                   {grads.dtype, sums.data(), count, grads.cols}));
      }
      if (update.rule.has_row_slot) {
        kernels.apply_to_rows(update, dot, &rows[first], merges ? sums.data() : grads.row(first),
                              count, sums.data());
      }
      kernels.apply(update, &rows[first], sums.data(), count);
    }
    return Status();
  });
}

}  // namespace segops
