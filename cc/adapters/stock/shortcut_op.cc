// Stands in a graph for one stock node. It takes that op's shortcut, or else runs stock's kernel.
#include "cc/adapters/cpu/cpu_kernel.h"
#include "cc/adapters/stock/shortcuts.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/framework/variant_encode_decode.h"
#include "tensorflow/core/public/version.h"

namespace segops {
namespace {

class ShortcutKernel : public Kernel {
 public:
  explicit ShortcutKernel(const Node& node) : Kernel(node) {
    if (stock_node_.ParseFromString(Attr<std::string>("node"))) {
      shortcut_ = FindShortcut(stock_node_.op());
    }
    if (shortcut_ == nullptr) Require(InvalidArgument("the node has no shortcut"));
  }

 private:
  Status Run(Call& call) const override {
    tf::OpKernelContext* context = call.context();
    std::vector<Deferred> inputs;
    for (int i = 0; i < context->num_inputs(); ++i) {
      const tf::Tensor& input = context->input(i);
      const bool is_deferred = input.dtype() == tf::DT_VARIANT;
      const Deferred* given = is_deferred && input.dims() == 0
                                  ? input.scalar<tf::Variant>()().get<Deferred>()
                                  : nullptr;
      if (is_deferred && given == nullptr) return InvalidArgument("an input is no deferred tensor");
      inputs.push_back(is_deferred ? *given : Deferred(input));
    }
    std::optional<Deferred> result = shortcut_(call, stock_node_, inputs);
    if (!result) SEGOPS_TRY(RunStock(call, inputs, &result));

    tf::Tensor output(tf::DT_VARIANT, {});
    if (output_type(0) == tf::DT_VARIANT) {
      output.scalar<tf::Variant>()() = std::move(*result);
    } else {
      SEGOPS_TRY(result->Build(call, &output));
    }
    context->set_output(0, std::move(output));
    return {};
  }

  Status RunStock(Call& call, const std::vector<Deferred>& inputs,
                  std::optional<Deferred>* result) const {
    tf::OpKernelContext* context = call.context();
    std::call_once(made_, [&] {
      stock_ = tf::CreateOpKernel(tf::DEVICE_CPU, context->device(), context->get_allocator({}),
                                  stock_node_, TF_GRAPH_DEF_VERSION, &stock_status_);
    });
    SEGOPS_TRY(FromTf(stock_status_));
    std::vector<tf::Tensor> tensors(inputs.size());
    std::vector<tf::TensorValue> values;
    for (size_t i = 0; i < inputs.size(); ++i) {
      SEGOPS_TRY(inputs[i].Build(call, &tensors[i]));
      values.emplace_back(&tensors[i]);
    }
    tf::OpKernelContext::Params params = *context->params();
    params.op_kernel = stock_.get();
    params.inputs = values;
    params.forward_from_array = nullptr;
    params.track_allocations = false;
    tf::OpKernelContext inner(&params, 1);
    stock_->Compute(&inner);
    SEGOPS_TRY(FromTf(inner.status()));
    result->emplace(*inner.mutable_output(0));
    return {};
  }

  tf::NodeDef stock_node_;
  Shortcut shortcut_ = nullptr;
  mutable std::once_flag made_;
  mutable std::unique_ptr<tf::OpKernel> stock_;
  mutable absl::Status stock_status_;
};

// Stateful, so that nothing folds a variant into a constant.
REGISTER_OP(kShortcutOp)
    .Input("inputs: Tinputs")
    .Output("output: Toutput")
    .Attr("Tinputs: list(type) >= 0")
    .Attr("Toutput: type")
    .Attr("node: string")
    .SetIsStateful()
    .SetShapeFn(tf::shape_inference::UnknownShape);
REGISTER_KERNEL_BUILDER(Name("_SegopsShortcut").Device(tf::DEVICE_CPU), OnCpu<ShortcutKernel>);

}  // namespace
}  // namespace segops
