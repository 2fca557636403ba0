#include "cc/adapters/xla/ffi_call.h"

#include <map>
#include <mutex>
#include <shared_mutex>

#include "cc/ops/catalog.h"
#include "tensorflow/core/framework/allocation_description.pb.h"

namespace segops {

struct CompiledKernel {
  std::unique_ptr<Kernel> kernel;
  tf::DataTypeVector input_types;
  std::vector<bool> input_on_host;
  std::vector<bool> output_on_host;
  std::map<int, tf::Tensor> constants;
};

namespace {

class BorrowedBuffer final : public tf::TensorBuffer {
 public:
  BorrowedBuffer(void* data, size_t size) : TensorBuffer(data), size_(size) {}

  size_t size() const override { return size_; }
  TensorBuffer* root_buffer() override { return this; }
  void FillAllocationDescription(tf::AllocationDescription*) const override {}
  bool OwnsMemory() const override { return false; }

 private:
  size_t size_;
};

Status Compile(std::string_view serialised, CompiledKernel* compiled) {
  tf::NodeDef def;
  if (!def.ParseFromString(serialised)) return InvalidArgument("the custom call holds no node");
  SEGOPS_TRY(BuildKernel(def, &compiled->kernel));
  const Node& node = compiled->kernel->node();
  const Traits& traits = FindInCatalog(def.op())->traits;
  compiled->input_types = node.ValueTypes();
  compiled->input_on_host = traits.MarkOnHost(node.inputs, node.input_types.size());
  compiled->output_on_host = traits.MarkOnHost(node.outputs, node.output_types.size());
  for (size_t i = 0; i < node.input_types.size(); ++i) {
    const auto value = def.attr().find(Concat(kConstantPrefix, i));
    if (value != def.attr().end() && !compiled->constants[i].FromProto(value->second.tensor())) {
      return InvalidArgument("the custom call holds a malformed constant");
    }
  }
  return {};
}

// Keyed by the node itself, so that an executable cached on disk works in another process.
Status FindKernel(std::string_view node, const CompiledKernel** compiled) {
  static auto* mutex = new std::shared_mutex;
  static auto* kernels = new std::map<std::string, CompiledKernel, std::less<>>;
  {
    const std::shared_lock lock(*mutex);
    if (const auto found = kernels->find(node); found != kernels->end()) {
      *compiled = &found->second;
      return {};
    }
  }
  CompiledKernel fresh;
  SEGOPS_TRY(Compile(node, &fresh));
  const std::unique_lock lock(*mutex);
  *compiled = &kernels->emplace(node, std::move(fresh)).first->second;
  return {};
}

Status CannotAllocate(int64_t bytes) {
  return {Status::Code::kOutOfMemory, Concat("cannot allocate ", bytes, " bytes")};
}

Shape BoundsOf(const ffi::AnyBuffer& buffer) {
  return {buffer.dimensions().begin(), static_cast<int64_t>(buffer.dimensions().size())};
}

// The last axis that is shorter than its bound, or 0. With 0, a tensor is a prefix of its padding.
int LastPaddedAxis(const tf::TensorShape& shape, Shape bounds) {
  int axis = shape.dims() - 1;
  while (axis > 0 && shape.dim_size(axis) == bounds[axis]) --axis;
  return std::max(axis, 0);
}

Status CheckFits(const tf::TensorShape& shape, Shape bounds) {
  bool fits = shape.dims() == bounds.size();
  for (int axis = 0; fits && axis < shape.dims(); ++axis) {
    fits = shape.dim_size(axis) <= bounds[axis];
  }
  if (fits) return {};
  return InvalidArgument("shape ", shape.DebugString(), " exceeds the shape compiled for, ",
                         PartialShape{{bounds.begin(), bounds.end()}}.ToString());
}

}  // namespace

ffi::Error FfiCall::Run(std::string_view node, bool dynamic, ffi::RemainingArgs operands,
                        ffi::RemainingRets results) {
  const Status status = TryRun(node, dynamic, operands, results);
  if (status.ok()) return ffi::Error::Success();
  return {static_cast<ffi::ErrorCode>(status.code()), status.message()};
}

Status FfiCall::TryRun(std::string_view node, bool dynamic, ffi::RemainingArgs operands,
                       ffi::RemainingRets results) {
  SEGOPS_TRY(FindKernel(node, &compiled_));
  inputs_.resize(compiled_->input_on_host.size());
  outputs_.resize(compiled_->output_on_host.size());
  opened_.resize(outputs_.size());
  for (size_t i = 0; i < results.size(); ++i) {
    const ffi::AnyBuffer buffer = **results.get<ffi::AnyBuffer>(i);
    results_.push_back({static_cast<char*>(buffer.untyped_data()), BoundsOf(buffer)});
  }

  SEGOPS_TRY(ReadInputs(dynamic, operands));
  SEGOPS_TRY(Execute(*compiled_->kernel));
  return WriteOutputs(dynamic);
}

Status FfiCall::ReadInputs(bool dynamic, ffi::RemainingArgs operands) {
  std::vector<int32_t> sizes;
  if (dynamic) {
    const ffi::AnyBuffer buffer = *operands.get<ffi::AnyBuffer>(inputs_.size());
    sizes.resize(buffer.element_count());
    SEGOPS_TRY(CopyBytes(buffer.untyped_data(), sizes.data(), buffer.size_bytes()));
    SEGOPS_TRY(AwaitCopies());
  }
  bool reads_back = false;
  for (size_t i = 0, next = 0; i < inputs_.size(); ++i) {
    const ffi::AnyBuffer buffer = *operands.get<ffi::AnyBuffer>(i);
    const Padded padded{static_cast<char*>(buffer.untyped_data()), BoundsOf(buffer)};
    tf::TensorShape shape;
    for (int64_t bound : padded.bounds) {
      const int64_t size = dynamic ? sizes[next++] : kUnknown;
      SEGOPS_TRY(FromTf(shape.AddDimWithStatus(size == kUnknown ? bound : size)));
    }
    if (const auto constant = compiled_->constants.find(i);
        constant != compiled_->constants.end()) {
      inputs_[i] = constant->second;
      continue;
    }
    const bool on_host = compiled_->input_on_host[i];
    SEGOPS_TRY(Open(padded, compiled_->input_types[i], shape, on_host, &inputs_[i]));
    SEGOPS_TRY(Transfer(padded, inputs_[i], false));
    reads_back |= on_host && shape.num_elements() > 0;
  }
  return reads_back ? AwaitCopies() : Status();
}

Status FfiCall::WriteOutputs(bool dynamic) {
  std::vector<int32_t> sizes;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    SEGOPS_TRY(Transfer(results_[i], outputs_[i], true));
    for (int64_t size : outputs_[i].shape().dim_sizes()) sizes.push_back(size);
  }
  if (!dynamic || sizes.empty()) return {};
  const int64_t bytes = sizes.size() * sizeof(int32_t);
  void* lasting = Scratch(bytes, true);
  if (lasting == nullptr) return CannotAllocate(bytes);
  return CopyBytes(std::memcpy(lasting, sizes.data(), bytes), results_.back().data, bytes);
}

Status FfiCall::NewOutput(int index, const tf::TensorShape& shape, tf::Tensor** tensor) {
  *tensor = &outputs_[index];

  if (opened_[index]) return {};  // A device may run a kernel again after reading a size back.
  opened_[index] = true;
  return Open(results_[index], compiled_->kernel->node().output_types[index], shape,
              compiled_->output_on_host[index], *tensor);
}

// Points `tensor` at the padded buffer if it can work there, and otherwise at scratch memory.
Status FfiCall::Open(const Padded& padded, tf::DataType dtype, const tf::TensorShape& shape,
                     bool on_host, tf::Tensor* tensor) {
  SEGOPS_TRY(CheckFits(shape, padded.bounds));
  const int64_t bytes = shape.num_elements() * tf::DataTypeSize(dtype);
  void* data = padded.data;
  if (bytes > 0 && ((on_host && cpu() == nullptr) || LastPaddedAxis(shape, padded.bounds) > 0)) {
    data = Scratch(bytes, on_host);
    if (data == nullptr) return CannotAllocate(bytes);
  }
  *tensor = tf::Tensor(dtype, shape,
                       tf::core::RefCountPtr<tf::TensorBuffer>(new BorrowedBuffer(data, bytes)));
  return {};
}

Status FfiCall::Transfer(const Padded& padded, const tf::Tensor& tensor, bool to_padded) {
  auto* packed = static_cast<char*>(tensor.data());
  if (packed == padded.data || tensor.NumElements() == 0) return {};
  const tf::TensorShape& shape = tensor.shape();
  const int axis = LastPaddedAxis(shape, padded.bounds);
  const int64_t total = tensor.NumElements() * tf::DataTypeSize(tensor.dtype());
  if (axis == 0) {
    return to_padded ? CopyBytes(packed, padded.data, total)
                     : CopyBytes(padded.data, packed, total);
  }

  // A run spans `axis`, and a sheet of runs the axis before it.
  int64_t sheets = 1;
  for (int a = 0; a < axis - 1; ++a) sheets *= shape.dim_size(a);
  const int64_t runs = shape.dim_size(axis - 1), bytes = total / sheets / runs;
  const int64_t pitch = bytes / shape.dim_size(axis) * padded.bounds[axis];
  for (int64_t sheet = 0; sheet < sheets; ++sheet, packed += runs * bytes) {
    char* spaced = padded.data;
    for (int64_t a = axis - 2, rest = sheet, stride = pitch * padded.bounds[axis - 1]; a >= 0;
         --a) {
      spaced += rest % shape.dim_size(a) * stride;
      rest /= shape.dim_size(a);
      stride *= padded.bounds[a];
    }
    SEGOPS_TRY(to_padded ? CopyRows(packed, bytes, spaced, pitch, runs, bytes)
                         : CopyRows(spaced, pitch, packed, bytes, runs, bytes));
  }
  return {};
}

Status FfiCall::CopyBytes(const void* source, void* target, int64_t bytes) {
  if (bytes == 0) return {};
  return CopyRows(static_cast<const char*>(source), bytes, static_cast<char*>(target), bytes, 1,
                  bytes);
}

}  // namespace segops
