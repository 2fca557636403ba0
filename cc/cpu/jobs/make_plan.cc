#include <numeric>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"

namespace segops {

Status CpuEngine::MakePlan(const IndexArray& segment_ids, int64_t num_segments, int64_t* offsets,
                           RowsAllocator allocate) {
  OwnedPlan plan;
  SEGOPS_TRY(Explain(Group(context_, ArrayKeys(context_.isa(), segment_ids, num_segments), &plan),
                     [&] { return CheckEntries({segment_ids}, num_segments, 0); }));
  void* memory;
  SEGOPS_TRY(allocate(plan.num_entries(), &memory, nullptr));
  std::copy(plan.offsets.begin(), plan.offsets.end(), offsets);
  auto* order = static_cast<int64_t*>(memory);
  if (plan.rows.present()) {
    IndexKernelsFor(context_.isa()).to_int64(plan.rows, 0, plan.num_entries(), order);
  } else {
    std::iota(order, order + plan.num_entries(), 0);
  }
  return {};
}

}  // namespace segops
