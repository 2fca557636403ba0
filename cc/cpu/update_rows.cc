#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping.h"
#include "cc/cpu/reduce.h"

namespace segops {

Status CpuEngine::Copy(const void* source, int64_t bytes, void* target) {
  AdviseHugePages(target, bytes);
  return ForEachRange(context_, bytes, 2, [&](int64_t begin, int64_t end) {
    std::copy(static_cast<const char*>(source) + begin, static_cast<const char*>(source) + end,
              static_cast<char*>(target) + begin);
    return Status();
  });
}

Status CpuEngine::UpdateRows(const RowUpdate& update) {
  const auto check = [&] { return CheckInRange(update.rows, update.variable.rows); };
  if (update.grads.empty()) return check();

  // Grouping sees every row before anything is written. It drops the negative ones.
  OwnedPlan plan;
  Buffer<int64_t> rows;
  const ArrayKeys keys(context_.isa(), update.rows, update.variable.rows);
  SEGOPS_TRY(Explain(GroupDistinct(context_, keys, &plan, &rows), check));
  if (plan.num_entries() < keys.size()) return check();

  RowUpdate merged = update;
  Buffer<char> sums;
  if (plan.rows.present() || rows.size() < keys.size()) {
    SEGOPS_TRY(sums.Allocate(context_, rows.size(), update.grads.row_bytes()));
    merged.grads.data = sums.data();
    SEGOPS_TRY(ReduceSegments(context_, plan, {}, {update.grads},
                              {update.grads.dtype, sums.data(), rows.size(), update.grads.cols}));
  }

  const UpdateKernel kernel = UpdateKernelFor(context_.isa(), update.variable.dtype, update.rule);
  const int64_t arrays = 1 + SlotCount(update.rule);
  const int64_t row_cost = arrays * 2 * (update.variable.row_bytes() + kEntryOverhead);
  return ForEachRange(context_, rows.size(), row_cost, [&](int64_t begin, int64_t end) {
    kernel(merged, &rows[begin], begin, end - begin);
    return Status();
  });
}

}  // namespace segops
