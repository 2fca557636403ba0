// The FFI handler for the CPU.
#include <cstring>

#include "cc/adapters/xla/ffi_call.h"
#include "cc/adapters/xla/lowering.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/runtime/buffer.h"
#include "tensorflow/core/framework/allocator.h"

namespace segops {
namespace {

// The handler may itself be on a pool thread, which is safe since ParallelFor never waits for a
// task that has not started.
class HostCall final : public FfiCall, CpuContext {
 public:
  HostCall(Isa isa, ffi::ThreadPool& pool)
      : CpuContext(isa, std::max<int64_t>(pool.num_threads(), 1)), pool_(pool) {}

  Engine& engine() override { return engine_; }
  CpuContext* cpu() override { return this; }

 private:
  Status NewOutput(int index, const tf::TensorShape& shape, tf::Tensor** tensor) override {
    SEGOPS_TRY(FfiCall::NewOutput(index, shape, tensor));
    AdviseHugePages((*tensor)->data(), (*tensor)->TotalBytes());
    return {};
  }

  void* Scratch(int64_t bytes, bool) override {
    Buffer<char>& buffer = scratch_.emplace_back();
    return buffer.Allocate(*this, bytes).ok() ? buffer.data() : nullptr;
  }

  Status CopyRows(const char* source, int64_t source_pitch, char* target, int64_t target_pitch,
                  int64_t rows, int64_t bytes) override {
    for (int64_t row = 0; row < rows; ++row) {
      std::memcpy(target + row * target_pitch, source + row * source_pitch, bytes);
    }
    return {};
  }

  void* Allocate(size_t bytes) override {
    return tf::cpu_allocator()->AllocateRaw(tf::Allocator::kAllocatorAlignment, bytes);
  }

  void Free(void* memory) override { tf::cpu_allocator()->DeallocateRaw(memory); }

  void Schedule(std::function<void()> helper) override { pool_.Schedule(std::move(helper)); }

  ffi::ThreadPool& pool_;
  CpuEngine engine_{*this};
  std::vector<Buffer<char>> scratch_;
};

ffi::Error RunOnHost(ffi::ThreadPool pool, std::string_view node, bool dynamic,
                     ffi::RemainingArgs operands, ffi::RemainingRets results) {
  static const auto* const choice = [] {
    auto* chosen = new std::pair<Isa, Status>;
    chosen->second = DefaultIsa(&chosen->first);
    return chosen;
  }();
  if (!choice->second.ok()) return ffi::Error::InvalidArgument(choice->second.message());
  return HostCall(choice->first, pool).Run(node, dynamic, operands, results);
}

XLA_FFI_DEFINE_HANDLER(kHandler, RunOnHost, BindCall(ffi::Ffi::Bind().Ctx<ffi::ThreadPool>()));
XLA_FFI_REGISTER_HANDLER(ffi::GetXlaFfiApi(), kFfiTarget, "Host", kHandler);

const bool registered =
    ForEachInCatalog([](const CatalogEntry& entry) { RegisterLowering(entry, "XLA_CPU_JIT", {}); });

}  // namespace
}  // namespace segops
