#include "cc/ops/kernel.h"

#include "tensorflow/core/framework/op.h"

namespace segops {

Status Node::Parse(const tf::NodeDef& def, Node* node) {
  const tf::OpDef* op;
  node->def = def;
  SEGOPS_TRY(FromTf(tf::OpRegistry::Global()->LookUpOpDef(def.op(), &op)));
  tf::AddDefaultsToNodeDef(*op, &node->def);
  SEGOPS_TRY(FromTf(tf::NameRangesForNode(node->def, *op, &node->inputs, &node->outputs)));
  return FromTf(tf::InOutTypesForNode(node->def, *op, &node->input_types, &node->output_types));
}

tf::DataType Node::ValueType(int input) const {
  if (input_types[input] != tf::DT_RESOURCE) return input_types[input];
  const tf::DataType type = def.attr().at("T").type();
  const auto wide_slots = def.attr().find("wide_slots");
  const auto tables = inputs.find("tables");
  const bool is_slot = input >= (tables == inputs.end() ? 1 : tables->second.second);
  const bool is_wide = is_slot && wide_slots != def.attr().end() && wide_slots->second.b();
  return is_wide && type != tf::DT_DOUBLE ? tf::DT_FLOAT : type;
}

tf::DataTypeVector Node::ValueTypes() const {
  tf::DataTypeVector types;
  for (size_t i = 0; i < input_types.size(); ++i) types.push_back(ValueType(i));
  return types;
}

Kernel::Kernel(const Node& node) : node_(node) {
  // An optional input is a list, whose length is an attribute named has_<input>.
  for (const auto& [name, value] : node.def.attr()) {
    if (absl::StartsWith(name, "has_") && value.i() > 1) {
      Require(InvalidArgument(name.substr(4), " takes at most one tensor"));
    }
  }
}

Status Kernel::BoundRows(const Inference&, int64_t*) const {
  return CannotCompile(
      "the size of its output depends on the data. Pass a constant num_segments or dense_shape");
}

Argument Kernel::Find(const char* name) const {
  const auto found = node_.inputs.find(name);
  if (found == node_.inputs.end()) return {name};
  return {name, found->second.first, found->second.second - found->second.first};
}

Combiner Kernel::CombinerNamed(const std::string& name) {
  Combiner combiner = Combiner::kSum;
  Require(ParseCombiner(name, &combiner));
  return combiner;
}

}  // namespace segops
