#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"

namespace segops {

Status CpuEngine::MakePlan(const IndexArray& segment_ids, int64_t num_segments, int64_t* offsets,
                           int64_t* order) {
  OwnedPlan plan;
  SEGOPS_TRY(Explain(Group(context_, ArrayKeys(context_.isa(), segment_ids, num_segments), &plan),
                     [&] { return CheckEntries({segment_ids}, num_segments, 0); }));
  std::copy(plan.offsets.begin(), plan.offsets.end(), offsets);
  WritePositions(context_, plan, order);
  std::fill(order + plan.num_entries(), order + segment_ids.size, -1);
  return {};
}

}  // namespace segops
