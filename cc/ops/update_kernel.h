// What the ops for an optimizer's step share. Each follows the `rule` of that name in
// cc/core/update_rules.h. Slots are float32 for a half type if `wide_slots`.
//
// `step_size` and `constants` hold the rule's. A count of steps has a variable of a half type
// rounded at random. It is one more constant, or the input `counter`, which stays on the device.
#pragma once

#include "cc/ops/kernel.h"
#include "cc/ops/table_input.h"

namespace segops {

#define SEGOPS_STEP_ATTRIBUTES             \
  Attr("T: {" SEGOPS_FLOAT_TYPES "}")      \
      .Attr("Tstep: " SEGOPS_WEIGHT_TYPES) \
      .Attr("wide_slots: bool = false")

// The shape of a row, given those of a variable and of the rule's slots.
Status UpdatedRowShape(const UpdateRule& rule, PartialShape variable,
                       Span<const PartialShape> slots, PartialShape* row);

class UpdateKernel : public Kernel {
 protected:
  // The op's inputs begin with `num_tables` variables, and then the slots of each in turn.
  UpdateKernel(const Node& node, int num_tables, int num_slots);

  // Locks the variables, and describes all of each one's step but its gradient. A table's number
  // in `streams` makes its rounding differ from the others'.
  Status Open(
      Call& call, Span<const int64_t> streams, TableInput* variables,
      FunctionRef<Status(int table, const UpdateTarget&, const PartialShape& row)> take) const;

  const std::string rule_name_ = Attr<std::string>("rule");

 private:
  Status ReadStep(Call& call, UpdateTarget* target) const;

  const int num_tables_;
  const Argument variables_;
  const tf::DataType dtype_ = node().ValueType(0);
  const tf::DataType slot_type_ = node().ValueType(variables_.count - 1);
  const Argument step_size_ = Find("step_size");
  const Argument constants_ = Find("constants");
  const Argument counter_ = Find("counter");
  UpdateRule rule_ = {};
};

// Requires the rule's number of slots for each table.
Status FindRule(std::string_view name, int64_t num_tables, int64_t num_slots, UpdateRule* rule);

}  // namespace segops
