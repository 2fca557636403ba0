// The last op of a compiled function that assigns variables. It has only this lowering.
//
// XLA writes a variable's new value over its old one, and uses the memory in between as scratch,
// which is what the variable holds if a kernel then fails. So one call that does nothing takes
// every result, and the old and new value of each `assigned` variable. The old values must last
// until it has run, and the new ones are stored only then, when nothing is left to fail.
// A variable `updated_in_place` is spared the copy, since its memory is never free.
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_resource.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/op.h"
#include "xla/ffi/api/ffi.h"
#include "xla/hlo/builder/lib/constants.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/shape_util.h"

namespace segops {
namespace {

namespace tf = tensorflow;

constexpr char kBarrierTarget[] = "segops_barrier";

class CommitLowering final : public tf::XlaOpKernel {
 public:
  explicit CommitLowering(tf::OpKernelConstruction* construction) : XlaOpKernel(construction) {
    OP_REQUIRES_OK(construction, construction->GetAttr("num_assigned", &num_assigned_));
  }

  void Compile(tf::XlaOpKernelContext* context) override {
    xla::XlaBuilder* builder = context->builder();
    std::vector<xla::XlaOp> operands = {xla::ConstantR0(builder, true)};
    std::vector<tf::XlaResource*> assigned;
    for (int i = 0; i < context->num_inputs(); ++i) {
      if (context->input_type(i) != tf::DT_RESOURCE) {
        operands.push_back(context->Input(i));
        continue;
      }
      tf::XlaResource* variable;
      OP_REQUIRES_OK(context, context->GetResourceInput(i, &variable));
      if (variable->kind() != tf::XlaResource::kVariable || !variable->initialized()) continue;
      operands.push_back(variable->value());
      if (i >= num_assigned_ || !variable->initial_value().valid()) continue;
      operands.push_back(variable->initial_value());
      assigned.push_back(variable);
    }
    for (xla::XlaOp& operand : operands) {  // Custom calls take no dynamic axes.
      OP_REQUIRES_VALUE(const xla::Shape shape, context, builder->GetShape(operand));
      for (size_t axis = 0; shape.IsArray() && axis < shape.dimensions().size(); ++axis) {
        if (shape.is_dynamic_dimension(axis)) operand = xla::RemoveDynamicDimension(operand, axis);
      }
    }

    // The result is the first operand, but XLA cannot know that it is still true.
    const xla::XlaOp done = xla::CustomCall(
        builder, kBarrierTarget, operands, xla::ShapeUtil::MakeShape(xla::PRED, {}), "{}", false,
        {{{}, {0, {}}}}, nullptr, xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    for (tf::XlaResource* variable : assigned) {
      const xla::XlaOp value = variable->value();
      OP_REQUIRES_OK(context, variable->SetValue(xla::Select(done, value, xla::ZerosLike(value))));
    }
  }

 private:
  int num_assigned_ = 0;
};

REGISTER_OP("Segops>Commit")
    .Input("assigned: num_assigned * resource")
    .Input("updated_in_place: num_in_place * resource")
    .Input("results: Tresults")
    .Attr("num_assigned: int >= 0")
    .Attr("num_in_place: int >= 0")
    .Attr("Tresults: list(type) >= 0")
    .SetShapeFn(tf::shape_inference::NoOutputs);
REGISTER_KERNEL_BUILDER(Name("Segops>Commit").Device("XLA_CPU_JIT"), CommitLowering);
REGISTER_KERNEL_BUILDER(Name("Segops>Commit").Device("XLA_GPU_JIT"), CommitLowering);

xla::ffi::Error DoNothing(xla::ffi::RemainingArgs, xla::ffi::RemainingRets) {
  return xla::ffi::Error::Success();
}

XLA_FFI_DEFINE_HANDLER(kBarrier, DoNothing, xla::ffi::Ffi::Bind().RemainingArgs().RemainingRets());
XLA_FFI_REGISTER_HANDLER(xla::ffi::GetXlaFfiApi(), kBarrierTarget, "Host", kBarrier);
XLA_FFI_REGISTER_HANDLER(xla::ffi::GetXlaFfiApi(), kBarrierTarget, "CUDA", kBarrier);

}  // namespace
}  // namespace segops
