#include "cc/ops/update_kernel.h"

namespace segops {

Status FindRule(std::string_view name, int64_t num_tables, int64_t num_slots, UpdateRule* rule) {
  // SavedModels of 0.3.1 and earlier name no rule, and go by the number of slots.
  constexpr std::string_view kBySlots[] = {Sgd::kName, Adagrad::kName, Adam<false>::kName,
                                           Adam<true>::kName};
  if (name.empty()) name = kBySlots[std::min<int64_t>(num_slots, std::size(kBySlots) - 1)];
  SEGOPS_TRY(UpdateRules::Find(name, rule));
  const int64_t slots = num_tables * (rule->slots + rule->has_row_slot);
  if (num_slots == slots) return {};
  return InvalidArgument("rule '", name, "' takes ", slots, " slots, got ", num_slots);
}

Status UpdatedRowShape(const UpdateRule& rule, PartialShape variable,
                       Span<const PartialShape> slots, PartialShape* row) {
  for (const PartialShape& slot : slots.first(rule.slots)) {
    SEGOPS_TRY(MergeShape("the variable", &variable, "a slot", slot));
  }
  if (variable.rank() == 0) variable = {{1}};
  SEGOPS_TRY(RowShape("the variable", {variable}, row));
  if (!rule.has_row_slot) return {};
  PartialShape rows{{variable.ranked ? variable.dim(0) : kUnknown}};
  return MergeShape("the variable's rows", &rows, "the row slot", slots[rule.slots]);
}

UpdateKernel::UpdateKernel(const Node& node, int num_tables, int num_slots)
    : Kernel(node), num_tables_(num_tables), variables_{"variables", 0, num_tables + num_slots} {
  Require(FindRule(rule_name_, num_tables, num_slots, &rule_));
  if (rule_.has_row_slot && tf::DataTypeSize(slot_type_) == 2) {
    Require(InvalidArgument("rule '", rule_name_, "' needs wide_slots for a half type"));
  }
}

Status UpdateKernel::Open(
    Call& call, Span<const int64_t> streams, TableInput* variables,
    FunctionRef<Status(int, const UpdateTarget&, const PartialShape&)> take) const {
  UpdateTarget target{};
  SEGOPS_TRY(ReadStep(call, &target));
  const std::optional<RandomRounding> rounding = target.rounding;
  SEGOPS_TRY(variables->OpenForUpdate(call, variables_, num_tables_, dtype_, slot_type_));
  const std::vector<PartialShape> shapes = variables->Dims();
  for (int table = 0; table < num_tables_; ++table) {
    const int first_slot = num_tables_ + table * (rule_.slots + rule_.has_row_slot);
    PartialShape row;
    int64_t cols;
    SEGOPS_TRY(UpdatedRowShape(rule_, shapes[table],
                               Span<const PartialShape>(shapes).from(first_slot), &row));
    SEGOPS_TRY(CountElements("the row shape", row.dims, &cols));
    target.variable = variables->Writable(table, cols);
    for (int i = 0; i < rule_.slots; ++i)
      target.slots[i] = variables->Writable(first_slot + i, cols);
    if (rule_.has_row_slot) target.row_slot = variables->Writable(first_slot + rule_.slots, 1).data;
    target.rounding = rounding;
    if (rounding && table < streams.size()) {
      target.rounding->offset += std::ldexp(streams[table], 32);
    }
    SEGOPS_TRY(take(table, target, row));
  }
  return {};
}

Status UpdateKernel::ReadStep(Call& call, UpdateTarget* target) const {
  const tf::Tensor &sizes = call.Input(step_size_), &given = call.Input(constants_);
  if (EngineType(sizes.dtype()) != ComputeType(EngineType(dtype_))) {
    return InvalidArgument("step_size must be float64 for float64 data, and float32 otherwise");
  }
  if (sizes.dims() > 1 || sizes.NumElements() != rule_.step_sizes) {
    return InvalidArgument("step_size must hold ", rule_.step_sizes, " numbers, got shape ",
                           DimsOf(sizes).ToString());
  }
  target->rule = rule_;
  target->step_sizes = sizes.data();

  // Without a rule's name they are always epsilon, beta_1 and beta_2.
  const int count = rule_name_.empty() ? 3 : rule_.constants;
  if (given.dims() != 1 || (given.NumElements() != count && given.NumElements() != count + 1)) {
    return InvalidArgument("constants must hold ", count, " numbers, got shape ",
                           DimsOf(given).ToString());
  }
  const auto* constants = static_cast<const double*>(given.data());
  std::copy_n(constants, count, target->constants.begin());
  if (rule_name_.empty()) target->constants = {constants[0], 1 - constants[1], 1 - constants[2]};
  if (given.NumElements() > count) target->rounding = RandomRounding{constants[count]};
  if (counter_.count == 0) return {};
  target->rounding = RandomRounding{0, static_cast<const double*>(call.Input(counter_).data())};
  return RequireRank("counter", call.Dims(counter_), 0);
}

}  // namespace segops
