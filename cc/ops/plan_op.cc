// A plan as a value: segment s owns the entries order[offsets[s] : offsets[s + 1]], in the order
// in which they came. `order` ends in a -1 for each entry with a negative id.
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
  SEGOPS_TRY(RequireRank("segment_ids", op.Dims("segment_ids"), 1));
  return op.SetOutput(1, {{op.Dims("segment_ids").dim(0)}});
}

class PlanKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    int64_t num_segments, size = 0;
    void *offsets, *order;
    SEGOPS_TRY(call.Size(num_segments_, &num_segments));
    SEGOPS_TRY(CountOffsets(num_segments, &size));
    SEGOPS_TRY(call.AllocateVector(0, size, &offsets));
    const IndexArray segment_ids = call.Indices(segment_ids_, name_.c_str());
    SEGOPS_TRY(RequireRank("segment_ids", call.Dims(segment_ids_), 1));
    SEGOPS_TRY(call.AllocateVector(1, segment_ids.size, &order));
    return call.engine().MakePlan(segment_ids, num_segments, static_cast<int64_t*>(offsets),
                                  static_cast<int64_t*>(order));
  }

  const std::string name_ = Attr<std::string>("ids_name");  // For error messages.
  const Argument segment_ids_ = Find("segment_ids");
  const Argument num_segments_ = Find("num_segments");
};

REGISTER_OP("Segops>Plan")
    .Input("segment_ids: Tsegmentids")
    .Input("num_segments: int64")
    .Output("offsets: int64")
    .Output("order: int64")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("ids_name: string = 'segment_ids'")
    .SetShapeFn(ShapeFunction<InferPlan>);
SEGOPS_REGISTER_KERNEL("Segops>Plan", PlanKernel, Traits().Sizes({"num_segments"}).WithoutData());

}  // namespace
}  // namespace segops
