// Runs a kernel on the buffers of an XLA custom call, whatever the platform.
//
// The call's operands are the op's inputs, with each variable's tensor in place of its handle. Its
// results are the op's outputs, or the variables that it updates in place. Both are padded to their
// bounds. With the attribute `dynamic`, one more operand holds the true size of every axis of every
// input, as int32 with -1 for a static one, and one more result takes those of the outputs.
// Any operands after these only order the call. An input that the kernel reads on the host, and
// whose value the compiler knew, is in the node too, so that it need not be read back.
#pragma once

#include <string_view>
#include <vector>

#include "cc/adapters/xla/ffi_target.h"
#include "cc/ops/kernel.h"
#include "xla/ffi/api/ffi.h"

namespace segops {

namespace ffi = xla::ffi;

struct CompiledKernel;

// Every handler binds these after its contexts. `node` is a serialised NodeDef.
template <class Binding>
auto BindCall(Binding&& binding) {
  return std::move(binding)
      .template Attr<std::string_view>("node")
      .template Attr<bool>("dynamic")
      .RemainingArgs()
      .RemainingRets();
}

class FfiCall : public Call {
 public:
  ffi::Error Run(std::string_view node, bool dynamic, ffi::RemainingArgs operands,
                 ffi::RemainingRets results);

 protected:
  ~FfiCall() = default;

  Status NewOutput(int index, const tf::TensorShape& shape, tf::Tensor** tensor) override;

  // Memory that lasts as long as the call, on the device or the host. Null if there is none.
  virtual void* Scratch(int64_t bytes, bool on_host) = 0;

  // Copies `rows` runs of `bytes`, whose starts lie a pitch apart, between any two kinds of memory.
  virtual Status CopyRows(const char* source, int64_t source_pitch, char* target,
                          int64_t target_pitch, int64_t rows, int64_t bytes) = 0;

  // Returns when those copies are done.
  virtual Status AwaitCopies() { return {}; }

  // Runs the kernel, and returns when its outputs have their shapes and its status is known.
  virtual Status Execute(const Kernel& kernel) { return kernel.Run(*this); }

 private:
  struct Padded {
    char* data;
    Shape bounds;
  };

  const tf::Tensor& InputAt(int index) const override { return inputs_[index]; }

  Status ReadInputs(bool dynamic, ffi::RemainingArgs operands);
  Status WriteOutputs(bool dynamic);
  Status TryRun(std::string_view node, bool dynamic, ffi::RemainingArgs operands,
                ffi::RemainingRets results);
  Status Open(const Padded& padded, tf::DataType dtype, const tf::TensorShape& shape, bool on_host,
              tf::Tensor* tensor);
  Status Transfer(const Padded& padded, const tf::Tensor& tensor, bool to_padded);
  Status CopyBytes(const void* source, void* target, int64_t bytes);

  const CompiledKernel* compiled_ = nullptr;
  std::vector<tf::Tensor> inputs_;
  std::vector<tf::Tensor> outputs_;
  std::vector<bool> opened_;
  std::vector<Padded> results_;
};

}  // namespace segops
