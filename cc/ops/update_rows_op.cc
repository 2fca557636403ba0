// An optimizer's sparse step on one variable, which its slots follow in `variables`. With
// `segment_ids`, the gradient is the SparseTransposedSum of the inputs.
#include "cc/ops/registration.h"
#include "cc/ops/update_kernel.h"

namespace segops {
namespace {

// `op` is a Call or an Inference.
template <class Op, class Name>
Status CheckGradientShapes(const Op& op, const PartialShape& row, Name indices, Name values,
                           Name segment_ids, Name weights) {
  PartialShape entries = op.Dims(indices);
  if (const OptionalShape shape = op.OptionalDims(weights)) {
    if (!op.OptionalDims(segment_ids)) return InvalidArgument("weights need segment_ids");
    SEGOPS_TRY(MergeShape("indices", &entries, "weights", *shape));
  }
  if (const OptionalShape shape = op.OptionalDims(segment_ids)) {
    SEGOPS_TRY(MergeShape("indices", &entries, "segment_ids", *shape));
    entries = PartialShape::OfRank(1);
  }
  PartialShape expected = entries.Then(row);
  return MergeShape("a row for each index", &expected, "values", op.Dims(values));
}

Status InferUpdate(const Inference& op) {
  const std::vector<PartialShape> shapes = op.TableDims("variables");
  const Span<const PartialShape> slots = Span<const PartialShape>(shapes).from(1);
  UpdateRule rule;
  PartialShape row;
  SEGOPS_TRY(FindRule(op.Attr<std::string>("rule"), 1, slots.size(), &rule));
  SEGOPS_TRY(UpdatedRowShape(rule, shapes[0], slots, &row));
  return CheckGradientShapes(op, row, "indices", "values", "segment_ids", "weights");
}

class UpdateRowsKernel : public UpdateKernel {
 public:
  explicit UpdateRowsKernel(const Node& node)
      : UpdateKernel(node, 1, node.def.attr().at("num_variables").i() - 1) {}

 private:
  Status Run(Call& call) const override {
    TableInput variables;
    return Open(
        call, {}, &variables, [&](int, const UpdateTarget& target, const PartialShape& row) {
          SEGOPS_TRY(CheckGradientShapes(call, row, indices_, values_, segment_ids_, weights_));
          const IndexArray rows = call.Indices(indices_), segment_ids = call.Indices(segment_ids_);
          const tf::Tensor& values = call.Input(values_);
          const ConstMatrix grads = MatrixOf(
              values, segment_ids.present() ? values.dim_size(0) : rows.size, target.variable.cols);
          return call.engine().UpdateRows(
              {target, rows, grads, segment_ids, call.WeightsOf(weights_, indices_)});
        });
  }

  const Argument indices_ = Find("indices");
  const Argument values_ = Find("values");
  const Argument segment_ids_ = Find("segment_ids");
  const Argument weights_ = Find("weights");
};

REGISTER_OP("Segops>UpdateRows")
    .Input("variables: num_variables * resource")
    .Input("indices: Tindices")
    .Input("values: T")
    .Input("step_size: Tstep")
    .Input("constants: double")
    .SEGOPS_OPTIONAL_INPUT("segment_ids", "Tsegmentids")
    .SEGOPS_OPTIONAL_INPUT("weights", "Tweights")
    .Attr("Tsegmentids: " SEGOPS_INDEX_TYPES)
    .Attr("Tweights: " SEGOPS_WEIGHT_TYPES)
    .Attr("num_variables: int >= 1")
    .SEGOPS_STEP_ATTRIBUTES.Attr("Tindices: " SEGOPS_INDEX_TYPES)
    .Attr("rule: string = ''")
    .SetShapeFn(ShapeFunction<InferUpdate, true>);
SEGOPS_REGISTER_KERNEL("Segops>UpdateRows", UpdateRowsKernel,
                       Traits().OnHost({"constants"}).TakesVariables());

}  // namespace
}  // namespace segops
