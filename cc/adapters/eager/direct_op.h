// Runs an op's CPU kernel on the calling thread. TensorFlow's eager runtime wraps each op in a
// function, which takes several times as long as a small kernel.
#pragma once

#include <map>
#include <memory>
#include <string_view>
#include <variant>

#include "absl/container/inlined_vector.h"
#include "tensorflow/core/common_runtime/eager/context.h"
#include "tensorflow/core/common_runtime/eager/tensor_handle.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace segops {

namespace tf = tensorflow;

// Whether the runtime would run an op at once on the host's first CPU, in the device scope `scope`.
bool RunsOnHost(tf::EagerContext& context, std::string_view scope);

// Whether the tensor, or the variable that it is a handle of, is on that device.
bool IsOnHost(const tf::EagerContext& context, const tf::TensorHandle& handle);

inline bool IsList(const tf::OpDef::ArgDef& argument) {
  return !argument.number_attr().empty() || !argument.type_list_attr().empty();
}

// The dtype of each input, with DT_INVALID after those of each argument.
using Signature = absl::InlinedVector<tf::DataType, 24>;

// A tensor, or a number to pass as an int32 scalar.
using Operand = std::variant<tf::TensorHandle*, int32_t>;

class DirectOp {
 public:
  struct Instance {
    std::unique_ptr<tf::OpKernel> kernel;
    tf::NameRangeMap output_ranges;
  };

  // `node` holds the op's name and the attributes that do not follow from its inputs.
  DirectOp(const tf::OpDef& def, tf::NodeDef node) : def_(def), node_(std::move(node)) {}

  const tf::OpDef& def() const { return def_; }

  // Null if the op does not take these inputs. Callers take turns.
  const Instance* InstanceFor(tf::EagerContext& context, const Signature& signature);

 private:
  const tf::OpDef& def_;
  const tf::NodeDef node_;
  std::map<Signature, Instance> instances_;
};

using Tensors = absl::InlinedVector<tf::Tensor, 8>;

absl::Status RunKernel(tf::EagerContext& context, tf::OpKernel& kernel,
                       absl::Span<const Operand> operands, Tensors* outputs);

}  // namespace segops
