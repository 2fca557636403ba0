#include "cc/adapters/xla/lowering.h"

#include <map>

#include "absl/strings/str_format.h"
#include "cc/adapters/xla/ffi_target.h"
#include "cc/adapters/xla/result_shapes.h"
#include "tensorflow/compiler/tf2xla/xla_op_kernel.h"
#include "tensorflow/compiler/tf2xla/xla_op_registry.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "xla/hlo/builder/xla_builder.h"
#include "xla/shape_util.h"

namespace segops {
namespace {

using Context = tf::XlaOpKernelContext;

KnownValue Resolve(Context* context, int input) {
  auto value = context->ConstantInputTensor(input);
  xla::Literal dynamism;
  if (!context->ResolveInputDynamism(input, &dynamism).ok()) return {};
  if (dynamism.IsAll(0) || dynamism.element_count() == 0) {
    return value.ok() ? KnownValue{*value} : KnownValue{};
  }
  value = context->ConstantInputTensor(input, xla::ValueInferenceMode::kUpperBound);
  if (!value.ok()) return {};
  // What XLA knows nothing of is bounded by its type alone.
  const IndexArray bounds = FlatIndices(*value);
  for (int64_t i = 0; i < bounds.size; ++i) {
    if (bounds[i] < 0 || bounds[i] >= std::numeric_limits<int32_t>::max()) return {};
  }
  return {*value, true};
}

// The attributes in MLIR's syntax. Only what picks the kernel is kept, so that nodes can share it.
std::string BackendConfig(Context* context, const Node& node, bool dynamic) {
  tf::NodeDef bare;
  bare.set_op(node.def.op());
  auto& attrs = *bare.mutable_attr();
  for (const auto& [name, value] : node.def.attr()) {
    if (name[0] != '_') attrs[name] = value;
  }
  const std::vector<bool> on_host =
      FindInCatalog(bare.op())->traits.MarkOnHost(node.inputs, context->num_inputs());
  for (int i = 0; i < context->num_inputs(); ++i) {
    if (!on_host[i]) continue;
    const KnownValue known = Resolve(context, i);
    const auto shape = context->InputXlaShape(i);
    if (!known.value || known.is_bound || !shape.ok() || shape->is_dynamic()) continue;
    known.value->AsProtoTensorContent(attrs[Concat(kConstantPrefix, i)].mutable_tensor());
  }
  std::string escaped;
  for (unsigned char byte : bare.SerializeAsString()) {
    absl::StrAppendFormat(&escaped, "\\%02X", byte);
  }
  return Concat("{node = \"", escaped, "\", dynamic = ", dynamic ? "true" : "false", "}");
}

// XLA ends the process if it cannot count an array's bytes.
Status CheckCountable(const PartialShape& shape) {
  double elements = 1;
  for (int64_t size : shape.dims) elements *= size;
  if (elements < 0x1p58) return {};
  return {Status::Code::kOutOfMemory,
          Concat("cannot allocate an output of shape ", shape.ToString())};
}

// A result of each call so far that read a variable's present value, in one compilation. An update
// takes them as operands: unless it must follow all of them, XLA gives it a copy of the variable.
struct Readers final : tf::ResourceBase {
  std::string DebugString() const override { return "segops readers"; }

  std::map<const tf::XlaResource*, std::vector<xla::XlaOp>> results;
};

Status FindReaders(Context* context, tf::core::RefCountPtr<Readers>* readers) {
  tf::OpKernelContext* step = context->op_kernel_context();
  Readers* found;
  const auto create = [](Readers** created) {
    *created = new Readers;
    return absl::OkStatus();
  };
  SEGOPS_TRY(FromTf(step->step_container()->LookupOrCreate<Readers>(step->resource_manager(),
                                                                    "readers", &found, create)));
  readers->reset(found);
  return {};
}

// The operands and results of the custom call.
class CallBuilder {
 public:
  CallBuilder(Context* context, const Kernel& kernel) : context_(context), kernel_(kernel) {}

  Status Build() {
    const Node& node = kernel_.node();
    const tf::DataTypeVector types = node.ValueTypes();
    for (int i = 0; i < context_->num_inputs(); ++i) SEGOPS_TRY(AddOperand(i, types[i]));
    std::vector<BoundedShape> outputs;
    SEGOPS_TRY(InferResults(
        kernel_, inputs_, [this](int input) { return Resolve(context_, input); }, &outputs));

    std::vector<xla::Shape> results;
    int64_t output_axes = 0;
    bool only_checks = !outputs.empty();  // XLA would drop a call whose results are all empty.
    for (size_t i = 0; i < outputs.size(); ++i) {
      SEGOPS_TRY(CheckCountable(outputs[i].bounds));
      results.push_back(RowMajor(context_->output_xla_type(i), outputs[i].bounds.dims));
      output_axes += outputs[i].bounds.rank();
      only_checks &= xla::ShapeUtil::IsZeroElementArray(results.back());
      dynamic_ |= outputs[i].exact.dims != outputs[i].bounds.dims;
    }
    // An op without outputs is there to update its variables.
    std::vector<std::pair<xla::ShapeIndex, std::pair<int64_t, xla::ShapeIndex>>> aliases;
    for (int i = 0; outputs.empty() && node.input_types[i] == tf::DT_RESOURCE; ++i) {
      results.push_back(layouts_[i]);
      aliases.emplace_back().first.push_back(i);
      aliases.back().second.first = i;
    }
    if (dynamic_) {
      operands_.push_back(xla::ConcatInDim(context_->builder(), sizes_, 0));
      layouts_.push_back(RowMajor(xla::S32, {static_cast<int64_t>(sizes_.size())}));
      results.push_back(RowMajor(xla::S32, {output_axes}));
    }

    tf::core::RefCountPtr<Readers> readers;
    SEGOPS_TRY(FindReaders(context_, &readers));
    for (size_t i = 0; i < aliases.size(); ++i) {
      SEGOPS_TRY(Follow(std::exchange(readers->results[variables_[i]], {})));
    }

    // A call that may go unused either leads to the update anyway, or must stay unused.
    const bool reads = !variables_.empty() && aliases.empty() &&
                       !FindInCatalog(node.def.op())->traits.may_go_unused;
    // There a gradient counts on its lookup to have run, and so to have checked the ids.
    const bool is_for_a_gpu =
        context_->compiler()->options().device_type.type_string() == "XLA_GPU_JIT";
    const xla::XlaOp call = xla::CustomCallWithLayout(
        context_->builder(), kFfiTarget, operands_, xla::ShapeUtil::MakeTupleShape(results),
        layouts_, BackendConfig(context_, node, dynamic_), only_checks || (reads && is_for_a_gpu),
        aliases, nullptr, xla::SCHEDULE_NONE, xla::API_VERSION_TYPED_FFI);
    for (size_t i = 0; i < aliases.size(); ++i) {
      SEGOPS_TRY(FromTf(context_->AssignVariable(i, types[i], xla::GetTupleElement(call, i))));
    }
    if (reads) {
      for (const tf::XlaResource* variable : variables_) {
        readers->results[variable].push_back(xla::GetTupleElement(call, 0));
      }
    }
    SetOutputs(call, outputs);
    return {};
  }

 private:
  static xla::Shape RowMajor(xla::PrimitiveType type, const std::vector<int64_t>& dims) {
    return xla::ShapeUtil::MakeShapeWithDescendingLayout(type, dims);
  }

  // Custom calls take no dynamic axes, so an operand goes padded and its sizes go apart.
  Status AddOperand(int input, tf::DataType type) {
    xla::XlaOp operand;
    if (context_->input_type(input) == tf::DT_RESOURCE) {
      SEGOPS_TRY(FromTf(context_->ReadVariableInput(input, type, nullptr, &operand)));
      SEGOPS_TRY(FromTf(context_->GetResourceInput(input, &variables_.emplace_back())));
    } else {
      operand = context_->Input(input);
    }
    const auto shape = context_->builder()->GetShape(operand);
    SEGOPS_TRY(FromTf(shape.status()));
    const PartialShape bounds{{shape->dimensions().begin(), shape->dimensions().end()}};
    BoundedShape& known = inputs_.emplace_back(BoundedShape{bounds, bounds});
    for (int64_t axis = 0; axis < bounds.rank(); ++axis) {
      if (!shape->is_dynamic_dimension(axis)) {
        sizes_.push_back(xla::ConstantR1<int32_t>(context_->builder(), {kUnknown}));
        continue;
      }
      sizes_.push_back(xla::Reshape(xla::GetDimensionSize(operand, axis), {1}));
      known.exact.dims[axis] = kUnknown;
      operand = xla::RemoveDynamicDimension(operand, axis);
      dynamic_ = true;
    }
    operands_.push_back(operand);
    layouts_.push_back(RowMajor(shape->element_type(), bounds.dims));
    return {};
  }

  Status Follow(const std::vector<xla::XlaOp>& results) {
    for (xla::XlaOp result : results) {
      const auto shape = context_->builder()->GetShape(result);
      SEGOPS_TRY(FromTf(shape.status()));
      operands_.push_back(result);
      layouts_.push_back(*shape);
    }
    return {};
  }

  void SetOutputs(xla::XlaOp call, const std::vector<BoundedShape>& outputs) {
    int64_t next = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      xla::XlaOp output = xla::GetTupleElement(call, i);
      for (int64_t axis = 0; axis < outputs[i].exact.rank(); ++axis, ++next) {
        if (outputs[i].exact.dim(axis) != kUnknown) continue;
        const xla::XlaOp sizes = xla::GetTupleElement(call, outputs.size());
        const xla::XlaOp size = xla::Reshape(xla::SliceInDim(sizes, next, next + 1, 1, 0), {});
        output = xla::SetDimensionSize(output, size, axis);
      }
      context_->SetOutput(i, output);
    }
  }

  Context* const context_;
  const Kernel& kernel_;
  std::vector<BoundedShape> inputs_;
  std::vector<tf::XlaResource*> variables_;
  std::vector<xla::XlaOp> operands_;
  std::vector<xla::Shape> layouts_;
  std::vector<xla::XlaOp> sizes_;
  bool dynamic_ = false;
};

class Lowering final : public tf::XlaOpKernel {
 public:
  explicit Lowering(tf::OpKernelConstruction* construction) : XlaOpKernel(construction) {
    construction->SetStatus(ToTf(BuildKernel(def(), &kernel_)));
  }

  void Compile(Context* context) override {
    if (type_string() != "Segops>Snapshot") {
      OP_REQUIRES_OK(context, ToTf(CallBuilder(context, *kernel_).Build()));
      return;
    }
    // To XLA a variable is a value already.
    xla::XlaOp value;
    OP_REQUIRES_OK(context, context->ReadVariableInput(0, output_type(0), nullptr, &value));
    context->SetOutput(0, value);
  }

 private:
  std::unique_ptr<Kernel> kernel_;
};

tf::OpKernel* NewLowering(tf::OpKernelConstruction* construction) {
  return new Lowering(construction);
}

}  // namespace

void RegisterLowering(const CatalogEntry& entry, const char* device, tf::DataTypeVector types) {
  if (types.empty()) {
    std::copy_if(tf::kCpuAllTypes.begin(), tf::kCpuAllTypes.end(), std::back_inserter(types),
                 [](tf::DataType type) { return type != tf::DT_INT4 && type != tf::DT_UINT4; });
  }
  auto registration = tf::XlaOpRegistrationBuilder::Name(entry.op);
  tf::KernelDefBuilder kernel(entry.op);
  registration.Device(device).CompilationOnly();
  kernel.Device(device).Priority(1);
  for (const char* name : entry.traits.sizes) registration.CompileTimeConstantInput(name);
  if (entry.traits.has_data) {
    registration.TypeConstraint("T", types);
    kernel.TypeConstraint("T", types);
  }
  // XLA turns its registrations into kernels once, which may have happened before this library
  // loaded. So the first only names the constant inputs, and the second is the kernel.
  const tf::XlaOpRegistrar constants(registration.Build(&NewLowering));
  const tf::kernel_factory::OpKernelRegistrar always(kernel.Build(), "Lowering", &NewLowering);
}

}  // namespace segops
