// dots[i] = <a[a_indices[i]], b[b_indices[i]]> over the last axis, or 0 where b's index is
// negative. A plan groups the entries by b's index.
#include "cc/ops/plan_input.h"
#include "cc/ops/registration.h"

namespace segops {
namespace {

// `op` is a Call or an Inference.
template <class Op, class Name>
Status FindShapes(const Op& op, Name a, Name a_indices, Name b, Name b_indices, PartialShape* row,
                  PartialShape* dots) {
  SEGOPS_TRY(RequireRankAtLeast("a", op.Dims(a), 2));
  SEGOPS_TRY(RequireRankAtLeast("b", op.Dims(b), 2));
  *row = op.Dims(a).From(1);
  *dots = op.Dims(a_indices);
  SEGOPS_TRY(MergeShape("a row of a", row, "a row of b", op.Dims(b).From(1)));
  SEGOPS_TRY(MergeShape("a_indices", dots, "b_indices", op.Dims(b_indices)));
  *dots = dots->Then(row->ranked ? row->First(row->rank() - 1) : *row);
  return {};
}

Status InferGatherDot(const Inference& op) {
  PartialShape row, dots;
  SEGOPS_TRY(
      FindShapes<Inference, const char*>(op, "a", "a_indices", "b", "b_indices", &row, &dots));
  return op.SetOutput(0, dots);
}

class GatherDotKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    PartialShape row, shape;
    int64_t cols, heads;
    tf::Tensor* dots;
    SEGOPS_TRY(FindShapes(call, a_, a_indices_, b_, b_indices_, &row, &shape));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
    SEGOPS_TRY(CountElements("the row shape", row.First(row.rank() - 1).dims, &heads));
    const ConstMatrix a = MatrixOf(call.Input(a_), call.Input(a_).dim_size(0), cols);
    const ConstMatrix b = MatrixOf(call.Input(b_), call.Input(b_).dim_size(0), cols);
    SEGOPS_TRY(CheckReduction({}, a.dtype, tf::DataTypeSize(output_type(0))));
    SegmentEntries entries{call.Indices(b_indices_), call.Indices(a_indices_)};
    PreparedPlan prepared;
    SEGOPS_TRY(
        ReadPlan(call, plan_, plan_weights_, transposed_, b.rows, a.rows, &prepared, &entries));
    SEGOPS_TRY(call.AllocateOutput(0, shape, &dots));
    return call.engine().EntryDots(entries, heads, {a}, b, dots->data());
  }

  const Argument a_ = Find("a"), a_indices_ = Find("a_indices");
  const Argument b_ = Find("b"), b_indices_ = Find("b_indices");
  const Argument plan_ = Find("plan"), plan_weights_ = Find("plan_weights");
  const Argument transposed_ = Find("transposed_plan");
};

REGISTER_OP("Segops>GatherDot")
    .Input("a: T")
    .Input("a_indices: Ta")
    .Input("b: T")
    .Input("b_indices: Tb")
    .SEGOPS_PLAN_INPUTS.Output("dots: Tdots")
    .Attr("T: {" SEGOPS_FLOAT_TYPES "}")
    .Attr("Ta: " SEGOPS_INDEX_TYPES)
    .Attr("Tb: " SEGOPS_INDEX_TYPES)
    .Attr("Tweights: " SEGOPS_WEIGHT_TYPES)
    .Attr("Tdots: " SEGOPS_WEIGHT_TYPES)
    .SetShapeFn(ShapeFunction<InferGatherDot>);
SEGOPS_REGISTER_KERNEL("Segops>GatherDot", GatherDotKernel, Traits());

}  // namespace
}  // namespace segops
