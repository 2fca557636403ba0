// Runs every kernel of the catalog on TensorFlow's GPU device: on its stream, with its allocators,
// and continuing from its event manager, so that no thread waits for the device.
#include "cc/adapters/gpu/gpu_kernel.h"

#include <map>

#include "cc/adapters/gpu/gpu_types.h"
#include "cc/adapters/gpu/kernel_run.h"
#include "tensorflow/core/common_runtime/device/device_event_mgr.h"
#include "tensorflow/core/framework/kernel_def_builder.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "xla/stream_executor/stream.h"
#include "xla/stream_executor/stream_executor.h"

namespace segops {
namespace {

// Deletes itself before it calls `done`. Scratch memory may go while kernels still use it, since
// TensorFlow gives it only to work that comes later on the same stream.
class GpuCall final : Call, gpu::Memory {
 public:
  GpuCall(const Kernel& kernel, tf::OpKernelContext* context, tf::AsyncOpKernel::DoneCallback done)
      : context_(context),
        done_(std::move(done)),
        stream_(context->op_device_context()->stream()),
        run_(kernel, static_cast<gpu::Stream>(stream_->platform_specific_handle().stream), *this) {}

  void Advance() {
    std::optional<Status> outcome;
    {
      // The event manager's threads have no CUDA context of their own.
      const auto activation = stream_->parent()->Activate();
      outcome = run_.Advance(*this);
    }
    if (!outcome) return AfterQueuedWork([this] { Resume(); });
    if (outcome->ok()) {
      if (run_.has_pending_uploads()) AfterQueuedWork([still_in_use = std::move(pinned_)] {});
      return Finish();
    }
    context_->SetStatus(ToTf(*outcome));
    AfterQueuedWork([this] { Finish(); });  // A copy to pinned memory may be under way.
  }

 private:
  // One thread runs all of a device's callbacks. It must not wait for a variable's lock, whose
  // holder may be waiting for a later callback.
  void Resume() {
    if (context_->input_dtype(0) != tf::DT_RESOURCE) return Advance();
    context_->device()->tensorflow_cpu_worker_threads()->workers->Schedule([this] { Advance(); });
  }

  void AfterQueuedWork(std::function<void()> next) {
    tf::EventMgr* events = context_->device()->tensorflow_accelerator_device_info()->event_mgr;
    events->ThenExecute(stream_, std::move(next));
  }

  void Finish() {
    const tf::AsyncOpKernel::DoneCallback done = std::move(done_);
    delete this;
    done();
  }

  Engine& engine() override { return run_.engine(); }
  tf::OpKernelContext* context() const override { return context_; }
  const tf::Tensor& InputAt(int index) const override { return context_->input(index); }

  // A later run gets what the first got, even a failure, which the allocator takes seconds over.
  Status NewOutput(int index, const tf::TensorShape& shape, tf::Tensor** tensor) override {
    const auto [found, is_new] = allocations_.try_emplace(index);
    if (is_new) found->second = context_->allocate_output(index, shape, tensor);
    SEGOPS_TRY(FromTf(found->second));
    *tensor = context_->mutable_output(index);
    return (*tensor)->shape() == shape ? Status() : gpu::ChangedBetweenRuns();
  }

  void* OnDevice(int64_t bytes) override { return Allocate(bytes, {}, scratch_.emplace_back()); }

  void* OnHost(int64_t bytes) override {
    tf::AllocatorAttributes pinned;
    pinned.set_on_host(true);
    pinned.set_gpu_compatible(true);
    return Allocate(bytes, pinned, pinned_.emplace_back());
  }

  void* Allocate(int64_t bytes, tf::AllocatorAttributes attributes, tf::Tensor& block) {
    return context_->allocate_temp(tf::DT_INT8, {bytes}, &block, attributes).ok() ? block.data()
                                                                                  : nullptr;
  }

  tf::OpKernelContext* const context_;
  tf::AsyncOpKernel::DoneCallback done_;
  stream_executor::Stream* const stream_;
  KernelRun run_;
  std::map<int, absl::Status> allocations_;  // Of outputs.
  std::vector<tf::Tensor> scratch_, pinned_;
};

class GpuKernel final : public tf::AsyncOpKernel {
 public:
  explicit GpuKernel(tf::OpKernelConstruction* construction) : AsyncOpKernel(construction) {
    construction->SetStatus(ToTf(BuildKernel(def(), &kernel_)));
  }

  void ComputeAsync(tf::OpKernelContext* context, DoneCallback done) override {
    (new GpuCall(*kernel_, context, std::move(done)))->Advance();
  }

 private:
  std::unique_ptr<Kernel> kernel_;
};

}  // namespace

// TensorFlow puts variable handles in the host's memory unasked.
void RegisterGpuKernel(const CatalogEntry& entry) {
  tf::KernelDefBuilder definition(entry.op);
  definition.Device(tf::DEVICE_GPU);
  if (entry.traits.has_data) definition.TypeConstraint("T", GpuTypes(entry));
  for (const char* name : entry.traits.AllOnHost()) definition.HostMemory(name);
  const tf::kernel_factory::OpKernelRegistrar registrar(
      definition.Build(), "GpuKernel", [](tf::OpKernelConstruction* construction) -> tf::OpKernel* {
        return new GpuKernel(construction);
      });
}

}  // namespace segops
