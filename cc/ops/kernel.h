// An op's logic, apart from any device or runtime.
#pragma once

#include <optional>
#include <string>

#include "cc/core/combiner.h"
#include "cc/ops/call.h"
#include "cc/ops/inference.h"
#include "tensorflow/core/framework/node_def.pb.h"
#include "tensorflow/core/framework/node_def_util.h"

namespace segops {

// What a kernel is built from.
struct Node {
  static Status Parse(const tf::NodeDef& def, Node* node);

  // The type of an input, or for a variable, that of its tensor.
  tf::DataType ValueType(int input) const;
  tf::DataTypeVector ValueTypes() const;

  tf::NodeDef def;
  tf::NameRangeMap inputs;
  tf::NameRangeMap outputs;
  tf::DataTypeVector input_types;
  tf::DataTypeVector output_types;
};

// Automatic clustering leaves an op uncompiled on this code alone.
template <class... Parts>
Status CannotCompile(const Parts&... parts) {
  return {Status::Code::kUnimplemented, Concat("XLA cannot compile this call: ", parts...)};
}

// Reads its arguments from a Call and passes them to the call's engine.
class Kernel {
 public:
  explicit Kernel(const Node& node);
  virtual ~Kernel() = default;

  // May run on several threads at once.
  virtual Status Run(Call& call) const = 0;

  // For XLA: the most rows that an output can have whose number of rows depends on the data.
  virtual Status BoundRows(const Inference& op, int64_t* rows) const;

  // The first fault in the node, after which the kernel must not run.
  const absl::Status& status() const { return status_; }

  const Node& node() const { return node_; }

 protected:
  // These serve member initialisers, and report to status().

  // A name that the op lacks gives an empty argument, which lets one kernel serve several ops.
  Argument Find(const char* name) const;

  template <class T>
  T Attr(const char* name) {
    T value{};
    status_.Update(tf::GetNodeAttr(node_.def, name, &value));
    return value;
  }

  Combiner CombinerNamed(const std::string& name);
  Combiner CombinerAttr() { return CombinerNamed(Attr<std::string>("combiner")); }
  bool IgnoresBadIndices() { return Attr<std::string>("bad_indices_policy") == "IGNORE"; }
  void Require(const Status& status) { status_.Update(ToTf(status)); }

  tf::DataType input_type(int index) const { return node_.input_types[index]; }
  tf::DataType output_type(int index) const { return node_.output_types[index]; }

 private:
  const Node node_;
  absl::Status status_;
};

}  // namespace segops
