// An optimizer's sparse step, by the `rule` of that name in cc/core/update_rules.h. `variables`
// holds the variable and then the rule's slots, which are float32 for a half type if `wide_slots`.
// With `segment_ids`, the gradient is the SparseTransposedSum of the inputs.
//
// `step_size` and `constants` hold the rule's. One more constant, which must differ from step to
// step, has a variable of a half type rounded at random.
#include "cc/core/random_rounding.h"
#include "cc/ops/registration.h"
#include "cc/ops/table_input.h"

namespace segops {
namespace {

// SavedModels of 0.3.1 and earlier name no rule, and go by the number of slots.
Status FindRule(std::string_view name, int64_t num_variables, UpdateRule* rule) {
  constexpr std::string_view kBySlots[] = {Sgd::kName, Adagrad::kName, Adam<false>::kName,
                                           Adam<true>::kName};
  if (name.empty()) name = kBySlots[std::min<int64_t>(num_variables, std::size(kBySlots)) - 1];
  SEGOPS_TRY(UpdateRules::Find(name, rule));
  const int slots = rule->slots + rule->has_row_slot;
  if (num_variables == 1 + slots) return {};
  return InvalidArgument("rule '", name, "' takes ", slots, " slots, got ", num_variables - 1);
}

// `op` is a Call or an Inference.
template <class Op, class Name>
Status UpdatedRowShape(const Op& op, const UpdateRule& rule,
                       const std::vector<PartialShape>& variables, Name indices, Name values,
                       Name segment_ids, Name weights, PartialShape* row) {
  PartialShape variable = variables[0], entries = op.Dims(indices);
  for (int i = 1; i <= rule.slots; ++i) {
    SEGOPS_TRY(MergeShape("the variable", &variable, "a slot", variables[i]));
  }
  if (variable.rank() == 0) variable = {{1}};
  SEGOPS_TRY(RowShape("the variable", {variable}, row));
  if (rule.has_row_slot) {
    PartialShape rows{{variable.ranked ? variable.dim(0) : kUnknown}};
    SEGOPS_TRY(MergeShape("the variable's rows", &rows, "the row slot", variables.back()));
  }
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
  const std::vector<PartialShape> variables = op.TableDims("variables");
  UpdateRule rule;
  PartialShape row;
  SEGOPS_TRY(FindRule(op.Attr<std::string>("rule"), variables.size(), &rule));
  return UpdatedRowShape(op, rule, variables, "indices", "values", "segment_ids", "weights", &row);
}

class UpdateRowsKernel : public Kernel {
 public:
  explicit UpdateRowsKernel(const Node& node) : Kernel(node) {
    Require(FindRule(rule_name_, variables_.count, &rule_));
    if (rule_.has_row_slot && tf::DataTypeSize(slot_type_) == 2) {
      Require(InvalidArgument("rule '", rule_name_, "' needs wide_slots for a half type"));
    }
  }

 private:
  Status Run(Call& call) const override {
    RowUpdate update{};
    TableInput variables;
    PartialShape row;
    int64_t cols;
    SEGOPS_TRY(ReadStep(call, &update));
    SEGOPS_TRY(variables.OpenForUpdate(call, variables_, dtype_, slot_type_));
    SEGOPS_TRY(UpdatedRowShape(call, rule_, variables.Dims(), indices_, values_, segment_ids_,
                               weights_, &row));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
    update.rule = rule_;
    update.rows = call.Indices(indices_);
    update.segment_ids = call.Indices(segment_ids_);
    update.weights = call.WeightsOf(weights_, indices_);
    const tf::Tensor& values = call.Input(values_);
    update.grads = MatrixOf(
        values, update.segment_ids.present() ? values.dim_size(0) : update.rows.size, cols);
    update.variable = variables.Writable(0, cols);
    for (int i = 0; i < rule_.slots; ++i) update.slots[i] = variables.Writable(1 + i, cols);
    if (rule_.has_row_slot) update.row_slot = variables.Writable(1 + rule_.slots, 1).data;
    return call.engine().UpdateRows(update);
  }

  Status ReadStep(Call& call, RowUpdate* update) const {
    const tf::Tensor &sizes = call.Input(step_size_), &given = call.Input(constants_);
    if (EngineType(sizes.dtype()) != ComputeType(EngineType(dtype_))) {
      return InvalidArgument("step_size must be float64 for float64 data, and float32 otherwise");
    }
    if (sizes.dims() > 1 || sizes.NumElements() != rule_.step_sizes) {
      return InvalidArgument("step_size must hold ", rule_.step_sizes, " numbers, got shape ",
                             DimsOf(sizes).ToString());
    }
    update->step_sizes = sizes.data();

    // Without a rule's name they are always epsilon, beta_1 and beta_2.
    const int count = rule_name_.empty() ? 3 : rule_.constants;
    if (given.dims() != 1 || (given.NumElements() != count && given.NumElements() != count + 1)) {
      return InvalidArgument("constants must hold ", count, " numbers, got shape ",
                             DimsOf(given).ToString());
    }
    const auto* constants = static_cast<const double*>(given.data());
    std::copy_n(constants, count, update->constants.begin());
    if (rule_name_.empty()) update->constants = {constants[0], 1 - constants[1], 1 - constants[2]};
    if (given.NumElements() > count) {
      uint32_t words[2];
      std::memcpy(words, &constants[count], sizeof(words));
      update->rounding_seed = MixBits(words[0] + MixBits(words[1]));
    }
    return {};
  }

  const std::string rule_name_ = Attr<std::string>("rule");
  UpdateRule rule_ = {};
  const Argument variables_ = Find("variables");
  const tf::DataType dtype_ = node().ValueType(0);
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
    .Attr("rule: string = ''")
    .Attr("wide_slots: bool = false")
    .SetShapeFn(ShapeFunction<InferUpdate, true>);
SEGOPS_REGISTER_KERNEL("Segops>UpdateRows", UpdateRowsKernel,
                       Traits().OnHost({"constants"}).TakesVariables());

}  // namespace
}  // namespace segops
