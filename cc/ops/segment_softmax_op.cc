#include "cc/ops/registration.h"

namespace segops {
namespace {

Status LogitsRowShape(const PartialShape& logits, const PartialShape& segment_ids,
                      PartialShape* row) {
  return SegmentRowShape({{logits}, segment_ids, {}, {}, false, "logits"}, row);
}

Status InferSoftmax(const Inference& op) {
  PartialShape row;
  SEGOPS_TRY(LogitsRowShape(op.Dims("logits"), op.Dims("segment_ids"), &row));
  return op.SetOutput(0, op.Dims("logits"));
}

class SoftmaxKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    PartialShape row;
    int64_t num_segments;
    Matrix out;
    SEGOPS_TRY(LogitsRowShape(call.Dims(logits_), call.Dims(segment_ids_), &row));
    SEGOPS_TRY(call.Size(num_segments_, &num_segments));
    SEGOPS_TRY(call.AllocateRows(0, call.Dims(segment_ids_), row, &out));
    return call.engine().SegmentSoftmax(call.Indices(segment_ids_), num_segments,
                                        MatrixOf(call.Input(logits_), out.rows, out.cols), out);
  }

  const Argument logits_ = Find("logits");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument num_segments_ = Find("num_segments");
};

REGISTER_OP("Segops>SegmentSoftmax")
    .Input("logits: T")
    .Input("segment_ids: Tsegmentids")
    .Input("num_segments: Tnumsegments")
    .Output("output: T")
    .Attr("T: {float, double}")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("Tnumsegments: {int32, int64}")
    .SetShapeFn(ShapeFunction<InferSoftmax>);
SEGOPS_REGISTER_KERNEL("Segops>SegmentSoftmax", SoftmaxKernel, {}, {"num_segments"});

}  // namespace
}  // namespace segops
