#include "cc/adapters/eager/direct_op.h"

#include "tensorflow/core/framework/node_def_builder.h"
#include "tensorflow/core/platform/denormal.h"
#include "tensorflow/core/platform/setround.h"
#include "tensorflow/core/public/version.h"
#include "tsl/profiler/lib/traceme.h"

namespace segops {

bool RunsOnHost(tf::EagerContext& context, std::string_view scope) {
  if (context.Executor().Async() || context.LogDevicePlacement()) return false;
  if (!scope.empty()) return scope == context.HostCPU()->name();
  return context.prioritized_device_type_list()->front() == tf::DeviceType(tf::DEVICE_CPU);
}

bool IsOnHost(const tf::EagerContext& context, const tf::TensorHandle& handle) {
  return handle.Type() == tf::TensorHandle::LOCAL &&
         handle.DeviceOrHostCPU(context) == context.HostCPU() &&
         (handle.dtype != tf::DT_RESOURCE || handle.resource_device() == context.HostCPU());
}

const DirectOp::Instance* DirectOp::InstanceFor(tf::EagerContext& context,
                                                const Signature& signature) {
  if (const auto found = instances_.find(signature); found != instances_.end()) {
    return &found->second;
  }
  tf::NodeDefBuilder builder(def_.name(), &def_);
  for (const auto& [name, value] : node_.attr()) builder.Attr(name, value);
  const tf::DataType* next = signature.data();
  for (const tf::OpDef::ArgDef& argument : def_.input_arg()) {
    std::vector<tf::NodeDefBuilder::NodeOut> inputs;
    for (; *next != tf::DT_INVALID; ++next) inputs.emplace_back(argument.name(), 0, *next);
    ++next;
    IsList(argument) ? builder.Input(inputs) : builder.Input(inputs.front());
  }
  tf::NodeDef node;
  Instance instance;
  absl::Status status = builder.Finalize(&node);
  if (status.ok()) status = tf::NameRangesForNode(node, def_, nullptr, &instance.output_ranges);
  if (!status.ok()) return nullptr;
  tf::Device* host = context.HostCPU();
  instance.kernel = tf::CreateOpKernel(tf::DEVICE_CPU, host, host->GetAllocator({}), node,
                                       TF_GRAPH_DEF_VERSION, &status);
  if (!status.ok()) return nullptr;
  return &instances_.emplace(signature, std::move(instance)).first->second;
}

absl::Status RunKernel(tf::EagerContext& context, tf::OpKernel& kernel,
                       absl::Span<const Operand> operands, Tensors* outputs) {
  Tensors numbers;
  numbers.reserve(operands.size());
  absl::InlinedVector<tf::TensorValue, 8> inputs;
  for (const Operand& operand : operands) {
    const tf::Tensor* tensor;
    if (const int32_t* number = std::get_if<int32_t>(&operand)) {
      tensor = &numbers.emplace_back(*number);
    } else {
      TF_RETURN_IF_ERROR(std::get<tf::TensorHandle*>(operand)->Tensor(&tensor));
    }
    inputs.emplace_back(const_cast<tf::Tensor*>(tensor));
  }

  const absl::InlinedVector<tf::AllocatorAttributes, 8> plain(kernel.num_outputs());
  tf::OpKernelContext::Params params;
  params.device = context.HostCPU();
  params.resource_manager = context.HostCPU()->resource_manager();
  params.op_kernel = &kernel;
  params.inputs = inputs;
  params.output_attr_array = plain.data();
  tf::OpKernelContext call(&params);
  {
    const tsl::profiler::TraceMe trace([&] { return kernel.TraceString(call, false); });
    // As the runtime sets them, so that the bits do not depend on the route.
    const tf::port::ScopedFlushDenormal flush;
    const tf::port::ScopedSetRound round(FE_TONEAREST);
    kernel.Compute(&call);
  }
  TF_RETURN_IF_ERROR(call.status());
  for (int i = 0; i < kernel.num_outputs(); ++i) {
    outputs->push_back(std::move(*call.mutable_output(i)));
  }
  return absl::OkStatus();
}

}  // namespace segops
