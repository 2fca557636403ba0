#include "cc/ops/registration.h"

namespace segops {
namespace {

constexpr Argument kLogits{"logits", 0, 1};

Status LogitsRowShape(const PartialShape& logits, const PartialShape& segment_ids,
                      PartialShape* row) {
  return SegmentRowShape({{logits}, segment_ids, {}, {}, false, "logits"}, row);
}

Status InferSoftmax(const Inference& op) {
  PartialShape row;
  SEGOPS_TRY(LogitsRowShape(op.Dims(kLogits), op.Dims("segment_ids"), &row));
  return op.SetOutput(0, op.Dims(kLogits));
}

// Also runs the gradient, whose first input is the softmax's result.
class SoftmaxKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    PartialShape row, shape = call.Dims(kLogits);
    int64_t num_segments;
    Matrix out;
    SEGOPS_TRY(LogitsRowShape(shape, call.Dims(segment_ids_), &row));
    SEGOPS_TRY(call.Size(num_segments_, &num_segments));
    SEGOPS_TRY(call.AllocateRows(0, call.Dims(segment_ids_), row, &out));
    const IndexArray ids = call.Indices(segment_ids_);
    const ConstMatrix logits = MatrixOf(call.Input(kLogits), out.rows, out.cols);
    if (grad_.count == 0) return call.engine().SegmentSoftmax(ids, num_segments, logits, out);
    SEGOPS_TRY(MergeShape("probabilities", &shape, "grad", call.Dims(grad_)));
    return call.engine().SoftmaxGradient(ids, num_segments, logits,
                                         MatrixOf(call.Input(grad_), out.rows, out.cols), out);
  }

  const Argument segment_ids_ = Find("segment_ids");
  const Argument num_segments_ = Find("num_segments");
  const Argument grad_ = Find("grad");
};

#define SOFTMAX_SIGNATURE                       \
  Input("segment_ids: Tsegmentids")             \
      .Input("num_segments: Tnumsegments")      \
      .Output("output: T")                      \
      .Attr("T: {float, double}")               \
      .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES) \
      .Attr("Tnumsegments: {int32, int64}")     \
      .SetShapeFn(ShapeFunction<InferSoftmax>)

REGISTER_OP("Segops>SegmentSoftmax").Input("logits: T").SOFTMAX_SIGNATURE;
SEGOPS_REGISTER_KERNEL("Segops>SegmentSoftmax", SoftmaxKernel, Traits().OnHost({"num_segments"}));

REGISTER_OP("Segops>SoftmaxGradient")
    .Input("probabilities: T")
    .SOFTMAX_SIGNATURE.Input("grad: T")
    .SEGOPS_CHECKED_ATTRIBUTE;
SEGOPS_REGISTER_KERNEL("Segops>SoftmaxGradient", SoftmaxKernel, Traits().OnHost({"num_segments"}));

}  // namespace
}  // namespace segops
