// An optimizer's sparse step. `variables` holds the variable and then its slots, whose number picks
// the rule. With `segment_ids`, the gradient is the SparseTransposedSum of the inputs.
//
// `constants` holds epsilon, beta_1 and beta_2. A fourth, which must differ from step to step,
// has a variable of a half type rounded at random. With `wide_slots`, its slots are float32.
#include "cc/core/random_rounding.h"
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
  if (variable.rank() == 0) variable = {{1}};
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

Status ReadConstants(const tf::Tensor& tensor, RowUpdate* update) {
  const int64_t count = tensor.NumElements();
  if (tensor.dims() != 1 || (count != 3 && count != 4)) {
    return InvalidArgument("constants must hold 3 or 4 numbers, got shape ",
                           DimsOf(tensor).ToString());
  }
  const auto* constants = static_cast<const double*>(tensor.data());
  update->constants = {constants[0], 1 - constants[1], 1 - constants[2]};
  if (count == 3) return {};
  uint32_t words[2];
  std::memcpy(words, &constants[3], sizeof(words));
  update->rounding_seed = MixBits(words[0] + MixBits(words[1]));
  return {};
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
    RowUpdate update{};
    SEGOPS_TRY(ReadConstants(call.Input(constants_), &update));

    TableInput variables;
    PartialShape row;
    int64_t cols;
    SEGOPS_TRY(variables.OpenForUpdate(call, variables_, dtype, slot_type_));
    SEGOPS_TRY(
        UpdatedRowShape(call, variables.Dims(), indices_, values_, segment_ids_, weights_, &row));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
    update.rule = static_cast<UpdateRule>(variables_.count - 1);
    update.step_size = step_size.data();
    update.rows = call.Indices(indices_);
    update.segment_ids = call.Indices(segment_ids_);
    update.weights = call.WeightsOf(weights_, indices_);
    const tf::Tensor& values = call.Input(values_);
    update.grads = MatrixOf(
        values, update.segment_ids.present() ? values.dim_size(0) : update.rows.size, cols);
    update.variable = variables.Writable(0, cols);
    for (int i = 1; i < variables_.count; ++i) update.slots[i - 1] = variables.Writable(i, cols);
    return call.engine().UpdateRows(update);
  }

  const Argument variables_ = Find("variables");
  const tf::DataType slot_type_ = node().ValueType(variables_.count - 1);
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
    .Attr("wide_slots: bool = false")
    .SetShapeFn(ShapeFunction<InferUpdate, true>);
SEGOPS_REGISTER_KERNEL("Segops>UpdateRows", UpdateRowsKernel, {}, {"constants"});

}  // namespace
}  // namespace segops
