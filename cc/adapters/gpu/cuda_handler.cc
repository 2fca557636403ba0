// A handler has no event manager to continue from, so where an op waits, it synchronises its
// stream. It does not claim to suit command buffers, and so XLA never records it in a CUDA graph.
#include "cc/adapters/gpu/cuda_handler.h"

#include <new>

#include "cc/adapters/gpu/kernel_run.h"

namespace segops {
namespace {

class CudaCall final : public FfiCall, gpu::Memory {
 public:
  CudaCall(gpu::Stream stream, FunctionRef<void*(int64_t)> allocate)
      : stream_(stream), allocate_(allocate) {}

  // The host's blocks must outlast the copies from them.
  void Finish(bool failed) {
    if (failed) return void(AwaitCopies().ok());
    if (has_pending_uploads_) gpu::ReleaseLater(stream_, std::move(host_blocks_)).ok();
  }

 private:
  using HostBlocks = std::vector<std::unique_ptr<char[]>>;

  Engine& engine() override { return run_->engine(); }

  Status Execute(const Kernel& kernel) override {
    run_.emplace(kernel, stream_, static_cast<gpu::Memory&>(*this));
    for (;;) {
      std::optional<Status> outcome = run_->Advance(*this);
      has_pending_uploads_ = run_->has_pending_uploads();
      if (outcome) return std::move(*outcome);
      SEGOPS_TRY(AwaitCopies());
    }
  }

  Status CopyRows(const char* source, int64_t source_pitch, char* target, int64_t target_pitch,
                  int64_t rows, int64_t bytes) override {
    has_pending_uploads_ |= !host_blocks_->empty();
    return gpu::CopyRows(stream_, source, source_pitch, target, target_pitch, rows, bytes);
  }

  Status AwaitCopies() override { return gpu::Synchronize(stream_); }

  void* Scratch(int64_t bytes, bool on_host) override {
    return on_host ? OnHost(bytes) : OnDevice(bytes);
  }
  void* OnDevice(int64_t bytes) override { return allocate_(bytes); }
  void* OnHost(int64_t bytes) override {
    return host_blocks_->emplace_back(new (std::nothrow) char[bytes]).get();
  }

  const gpu::Stream stream_;
  const FunctionRef<void*(int64_t)> allocate_;
  std::shared_ptr<HostBlocks> host_blocks_ = std::make_shared<HostBlocks>();
  bool has_pending_uploads_ = false;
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

}  // namespace

ffi::Error RunOnStream(gpu::Stream stream, FunctionRef<void*(int64_t)> allocate,
                       std::string_view node, bool dynamic, ffi::RemainingArgs operands,
                       ffi::RemainingRets results) {
  CudaCall call(stream, allocate);
  ffi::Error error = call.Run(node, dynamic, operands, results);
  call.Finish(error.failure());
  return error;
}

}  // namespace segops
