#include "cc/cpu/jobs/segment_join.h"
#include "cc/ops/registration.h"

namespace segops {
namespace {

Status JoinedRowShape(const PartialShape& inputs, const PartialShape& segment_ids,
                      PartialShape* row) {
  return SegmentRowShape({{inputs}, segment_ids, {}, {}, false, "inputs"}, row);
}

Status InferJoin(const Inference& op) {
  PartialShape row;
  int64_t num_segments;
  SEGOPS_TRY(JoinedRowShape(op.Dims("inputs"), op.Dims("segment_ids"), &row));
  SEGOPS_TRY(op.Size("num_segments", 2, &num_segments));
  return op.SetOutput(0, PartialShape{{num_segments}}.Then(row));
}

class JoinKernel : public Kernel {
 public:
  explicit JoinKernel(const Node& node)
      : Kernel(node), separator_(Attr<std::string>("separator")) {}

 private:
  Status Run(Call& call) const override {
    PartialShape row;
    int64_t num_segments, cols;
    tf::Tensor* output;
    SEGOPS_TRY(JoinedRowShape(call.Dims(inputs_), call.Dims(segment_ids_), &row));
    SEGOPS_TRY(call.Size(num_segments_, &num_segments));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
    SEGOPS_TRY(call.AllocateOutput(0, PartialShape{{num_segments}}.Then(row), &output));
    return SegmentJoin(*call.cpu(), call.Indices(segment_ids_), num_segments,
                       static_cast<const tf::tstring*>(call.Input(inputs_).data()), cols,
                       separator_)
        .Run(static_cast<tf::tstring*>(output->data()));
  }

  const std::string separator_;
  const Argument inputs_ = Find("inputs");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument num_segments_ = Find("num_segments");
};

REGISTER_OP("Segops>UnsortedSegmentJoin")
    .Input("inputs: string")
    .Input("segment_ids: Tsegmentids")
    .Input("num_segments: Tnumsegments")
    .Output("output: string")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("Tnumsegments: {int32, int64}")
    .Attr("separator: string = ''")
    .SetShapeFn(ShapeFunction<InferJoin>);
REGISTER_KERNEL_BUILDER(Name("Segops>UnsortedSegmentJoin").Device(tf::DEVICE_CPU),
                        OnCpu<JoinKernel>);

}  // namespace
}  // namespace segops
