// A plan as a value: segment s owns the entries order[offsets[s] : offsets[s + 1]], in the order
// in which they came. An entry with a negative id has no segment. The ragged lookup runs a plan.
#include "cc/ops/registration.h"

namespace segops {
namespace {

Status CountOffsets(int64_t num_segments, int64_t* count) {
  if (num_segments == std::numeric_limits<int64_t>::max()) {
    return InvalidArgument("num_segments = ", num_segments, " is too large");
  }
  *count = num_segments == kUnknown ? kUnknown : num_segments + 1;
  return {};
}

Status InferPlan(const Inference& op) {
  int64_t size = 0;
  SEGOPS_TRY(op.Size("num_segments", 1, &size));
  SEGOPS_TRY(CountOffsets(size, &size));
  SEGOPS_TRY(op.SetOutput(0, {{size}}));
  return op.SetOutput(1, PartialShape::OfRank(1));
}

class PlanKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    int64_t num_segments, size = 0;
    void* offsets;
    SEGOPS_TRY(call.Size(num_segments_, &num_segments));
    SEGOPS_TRY(CountOffsets(num_segments, &size));
    SEGOPS_TRY(call.AllocateVector(0, size, &offsets));
    return call.engine().MakePlan(
        call.Indices(segment_ids_), num_segments, static_cast<int64_t*>(offsets),
        [&](int64_t count, void** order, Matrix*) { return call.AllocateVector(1, count, order); });
  }

  Status BoundRows(const Inference& op, int64_t* rows) const override {
    int64_t num_segments;
    SEGOPS_TRY(op.Size("num_segments", 1, &num_segments));
    if (num_segments == kUnknown) return Kernel::BoundRows(op, rows);
    return CountElements("segment_ids", op.Dims("segment_ids").dims, rows);
  }

  const Argument segment_ids_ = Find("segment_ids");
  const Argument num_segments_ = Find("num_segments");
};

REGISTER_OP("Segops>Plan")
    .Input("segment_ids: Tsegmentids")
    .Input("num_segments: int64")
    .Output("offsets: int64")
    .Output("order: int64")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .SetShapeFn(ShapeFunction<InferPlan>);
SEGOPS_REGISTER_KERNEL("Segops>Plan", PlanKernel,
                       Traits().Sizes({"num_segments"}).WithoutData().CpuOnly());

}  // namespace
}  // namespace segops
