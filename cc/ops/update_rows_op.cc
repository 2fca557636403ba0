// An optimizer's sparse step. `variables` holds the variable and then its slots, whose number picks
// the rule. With `segment_ids`, the gradient is the SparseTransposedSum of the inputs.
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

// `op` is a Call or an Inference.
template <class Op, class Name>
Status UpdatedRowShape(const Op& op, const std::vector<PartialShape>& variables, Name indices,
                       Name values, Name segment_ids, Name weights, PartialShape* row) {
  if (variables.size() > 1 + kMaxSlots) {
    return InvalidArgument("an update takes at most ", kMaxSlots, " slots");
  }
  PartialShape variable = variables[0], entries = op.Dims(indices);
  for (const PartialShape& slot : variables) {
    SEGOPS_TRY(MergeShape("the variable", &variable, "a slot", slot));
  }
  SEGOPS_TRY(RowShape("the variable", {variable}, row));
  if (const OptionalShape shape = op.OptionalDims(weights)) {
    if (!op.OptionalDims(segment_ids)) return InvalidArgument("weights need segment_ids");
    SEGOPS_TRY(MergeShape("indices", &entries, "weights", *shape));
  }
  if (const OptionalShape shape = op.OptionalDims(segment_ids)) {
    SEGOPS_TRY(MergeShape("indices", &entries, "segment_ids", *shape));
    entries = PartialShape::OfRank(1);
  }
  PartialShape expected = entries.Then(*row);
  return MergeShape("a row for each index", &expected, "values", op.Dims(values));
}

Status InferUpdate(const Inference& op) {
  PartialShape row;
  return UpdatedRowShape(op, op.TableDims("variables"), "indices", "values", "segment_ids",
                         "weights", &row);
}

class UpdateRowsKernel : public Kernel {
 public:
  using Kernel::Kernel;

 private:
  Status Run(Call& call) const override {
    const tf::Tensor& step_size = call.Input(step_size_);
    const tf::DataType dtype = input_type(values_.first);
    SEGOPS_TRY(RequireRank("step_size", DimsOf(step_size), 0));
    if (EngineType(step_size.dtype()) != ComputeType(EngineType(dtype))) {
      return InvalidArgument("step_size must be float64 for float64 data, and float32 otherwise");
    }
    PartialShape row, three{{3}};
    SEGOPS_TRY(MergeShape("[epsilon, beta_1, beta_2]", &three, "constants", call.Dims(constants_)));
    const auto* constants = static_cast<const double*>(call.Input(constants_).data());

    TableInput variables;
    int64_t cols;
    SEGOPS_TRY(variables.OpenForUpdate(call, variables_, dtype));
    SEGOPS_TRY(
        UpdatedRowShape(call, variables.Dims(), indices_, values_, segment_ids_, weights_, &row));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
    const IndexArray rows = call.Indices(indices_), segment_ids = call.Indices(segment_ids_);
    const int64_t num_values = segment_ids.present() ? call.Input(values_).dim_size(0) : rows.size;
    RowUpdate update{static_cast<UpdateRule>(variables_.count - 1),
                     step_size.data(),
                     {constants[0], 1 - constants[1], 1 - constants[2]},
                     rows,
                     MatrixOf(call.Input(values_), num_values, cols),
                     variables.Writable(0, cols),
                     {},
                     segment_ids,
                     call.WeightsOf(weights_, indices_)};
    for (int i = 1; i < variables_.count; ++i) update.slots[i - 1] = variables.Writable(i, cols);
    return call.engine().UpdateRows(update);
  }

  const Argument variables_ = Find("variables");
  const Argument indices_ = Find("indices");
  const Argument values_ = Find("values");
  const Argument step_size_ = Find("step_size");
  const Argument constants_ = Find("constants");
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
    .Attr("T: {" SEGOPS_FLOAT_TYPES "}")
    .Attr("Tindices: " SEGOPS_INDEX_TYPES)
    .Attr("Tstep: " SEGOPS_WEIGHT_TYPES)
    .SetShapeFn(ShapeFunction<InferUpdate, true>);
SEGOPS_REGISTER_KERNEL("Segops>UpdateRows", UpdateRowsKernel, {}, {"constants"});

}  // namespace
}  // namespace segops
