// A handler has no event manager to continue from, so where an op waits, it synchronises its
// stream. It does not claim to suit command buffers, and so XLA never records it in a CUDA graph.
#include "cc/adapters/gpu/cuda_handler.h"

#include <new>

#include "cc/adapters/gpu/gpu_types.h"
#include "cc/adapters/gpu/kernel_run.h"
#include "cc/adapters/xla/lowering.h"

namespace segops {
namespace {

class CudaCall final : public FfiCall, gpu::Memory {
 public:
  CudaCall(gpu::Stream stream, FunctionRef<void*(int64_t)> allocate)
      : stream_(stream), allocate_(allocate) {}

 private:
  Engine& engine() override { return run_->engine(); }

  Status Execute(const Kernel& kernel) override {
    run_.emplace(kernel, stream_, static_cast<gpu::Memory&>(*this));
    for (;;) {
      std::optional<Status> outcome = run_->Advance(*this);
      if (outcome && outcome->ok()) return {};
      // After a failure too, since a copy to the host may be under way.
      Status drained = gpu::Synchronize(stream_);
      if (outcome) return std::move(*outcome);
      if (!drained.ok()) return drained;
    }
  }

  // The caller reads or frees the host's side at once.
  Status CopyRows(const char* source, int64_t source_pitch, char* target, int64_t target_pitch,
                  int64_t rows, int64_t bytes) override {
    SEGOPS_TRY(gpu::CopyRows(stream_, source, source_pitch, target, target_pitch, rows, bytes));
    return gpu::Synchronize(stream_);
  }

  void* Scratch(int64_t bytes, bool on_host) override {
    return on_host ? OnHost(bytes) : OnDevice(bytes);
  }
  void* OnDevice(int64_t bytes) override { return allocate_(bytes); }
  void* OnHost(int64_t bytes) override {
    return host_blocks_.emplace_back(new (std::nothrow) char[bytes]).get();
  }

  const gpu::Stream stream_;
  const FunctionRef<void*(int64_t)> allocate_;
  std::vector<std::unique_ptr<char[]>> host_blocks_;
  std::optional<KernelRun> run_;
};

ffi::Error RunOnCuda(gpu::Stream stream, ffi::ScratchAllocator scratch, std::string_view node,
                     bool dynamic, ffi::RemainingArgs operands, ffi::RemainingRets results) {
  const auto allocate = [&](int64_t bytes) {
    return scratch.Allocate(bytes, gpu::Memory::kAlignment).value_or(nullptr);
  };
  return RunOnStream(stream, allocate, node, dynamic, operands, results);
}

XLA_FFI_DEFINE_HANDLER(kCudaHandler, RunOnCuda,
                       BindCall(ffi::Ffi::Bind()
                                    .Ctx<ffi::PlatformStream<gpu::Stream>>()
                                    .Ctx<ffi::ScratchAllocator>()));
XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kFfiTarget, "CUDA", kCudaHandler);

const bool lowerings_registered = ForEachInCatalog([](const CatalogEntry& entry) {
  if (entry.traits.runs_on_gpu) RegisterLowering(entry, "XLA_GPU_JIT", GpuTypes(entry));
});

}  // namespace

ffi::Error RunOnStream(gpu::Stream stream, FunctionRef<void*(int64_t)> allocate,
                       std::string_view node, bool dynamic, ffi::RemainingArgs operands,
                       ffi::RemainingRets results) {
  return CudaCall(stream, allocate).Run(node, dynamic, operands, results);
}

}  // namespace segops
