// A TensorFlow device of type GPU on the PTX runner. TensorFlow's own placer, executors, copies,
// allocator and event manager then drive cc/adapters/gpu as they would on a card. Its memory can be
// touched only while the stream runs, so a stray access from the host is a crash.
#include <sys/mman.h>

#include "cc/adapters/gpu/cuda_handler.h"
#include "tensorflow/core/common_runtime/device/device_event_mgr.h"
#include "tensorflow/core/common_runtime/gpu_device_context.h"
#include "tensorflow/core/common_runtime/local_device.h"
#include "tensorflow/core/framework/device_factory.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/resource_var.h"
#include "tensorflow/core/framework/tensor.pb.h"
#include "tensorflow/core/public/session_options.h"
#include "tests/gpu/ptx/machine.h"
#include "tests/gpu/ptx/runtime.h"
#include "xla/stream_executor/host/host_executor.h"
#include "xla/stream_executor/host/host_stream.h"
#include "xla/tsl/framework/bfc_allocator.h"

namespace segops {
namespace {

namespace se = stream_executor;

constexpr int64_t kMemoryBytes = int64_t{1} << 30;

// Gives the allocator one block, which `queue` alone can touch.
class GuardedMemory final : public tsl::SubAllocator {
 public:
  explicit GuardedMemory(CUstream_st& queue) : SubAllocator({}, {}) {
    ptx::Allow(block_, kMemoryBytes);
    queue.on_running = [this](bool running) {
      depth_ += running ? 1 : -1;
      mprotect(block_, kMemoryBytes, depth_ > 0 ? PROT_READ | PROT_WRITE : PROT_NONE);
    };
  }

  void* Alloc(size_t, size_t, size_t* bytes_received) override {
    *bytes_received = kMemoryBytes;
    return block_;
  }
  void Free(void*, size_t) override {}
  bool SupportsCoalescing() const override { return false; }

 private:
  int depth_ = 0;
  void* block_ =
      mmap(nullptr, kMemoryBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
};

class Stream final : public se::host::HostStream {
 public:
  using HostStream::HostStream;

  PlatformSpecificHandle platform_specific_handle() const override { return {&queue}; }

  absl::Status RecordEvent(se::Event* event) override {
    queue.Drain();
    return HostStream::RecordEvent(event);
  }

  absl::Status Memcpy(se::DeviceAddressBase* target, const void* source, uint64_t bytes) override {
    return ToTf(gpu::CopyBytes(&queue, source, bytes, target->opaque()));
  }
  absl::Status Memcpy(void* target, const se::DeviceAddressBase& source, uint64_t bytes) override {
    return ToTf(gpu::CopyBytes(&queue, source.opaque(), bytes, target));
  }
  absl::Status Memcpy(se::DeviceAddressBase* target, const se::DeviceAddressBase& source,
                      uint64_t bytes) override {
    return Memcpy(target, source.opaque(), bytes);
  }

  mutable CUstream_st queue;
};

// Outlives TensorFlow's contexts, as a card does.
struct Card {
  se::host::HostExecutor executor{nullptr, 0};
  Stream stream{&executor};
  tf::GPUDeviceContext context{0, &stream, &stream, &stream, {&stream}, nullptr};
  tsl::BFCAllocator allocator{std::make_unique<GuardedMemory>(stream.queue),
                              kMemoryBytes,
                              "emulated",
                              {/*allow_growth=*/false, /*allow_retry=*/false}};
};

class Device final : public tf::LocalDevice {
 public:
  Device(const tf::SessionOptions& options, const std::string& name, Card& card)
      : LocalDevice(options,
                    BuildDeviceAttributes(name, tf::DEVICE_GPU, tf::Bytes(kMemoryBytes), {})),
        card_(card) {
    info_.stream = &card.stream;
    info_.default_context = &card.context;
    info_.event_mgr = tf::EventMgrFactory::Singleton()->GetEventMgr(&card.executor, {});
    set_tensorflow_accelerator_device_info(&info_);
  }

  tf::Allocator* GetAllocator(tf::AllocatorAttributes attributes) override {
    return attributes.on_host() ? tf::cpu_allocator() : &card_.allocator;
  }

  // Stock's kernels for any device are host code, so they run as if they were next on the stream.
  void Compute(tf::OpKernel* kernel, tf::OpKernelContext* context) override {
    if (kernel->AsAsync() != nullptr) return kernel->Compute(context);
    CUstream_st& queue = card_.stream.queue;
    const std::lock_guard lock(queue.mutex);
    queue.on_running(true);
    queue.Drain();
    kernel->Compute(context);
    queue.on_running(false);
  }

  absl::Status Sync() override {
    card_.stream.queue.Drain();
    return absl::OkStatus();
  }

  absl::Status TryGetDeviceContext(tf::DeviceContext** context) override {
    (*context = &card_.context)->Ref();
    return absl::OkStatus();
  }

  absl::Status MakeTensorFromProto(const tf::TensorProto& proto, tf::AllocatorAttributes attributes,
                                   tf::Tensor* tensor) override {
    tf::Tensor parsed;
    if (!parsed.FromProto(proto)) return absl::InvalidArgumentError("cannot parse a tensor");
    const bool stays = attributes.on_host() || !tf::DataTypeCanUseMemcpy(parsed.dtype());
    *tensor = stays ? parsed : tf::Tensor(&card_.allocator, parsed.dtype(), parsed.shape());
    return stays ? absl::OkStatus()
                 : card_.context.CopyCPUTensorToDeviceSync(&parsed, this, tensor);
  }

  void CopyTensorInSameDevice(const tf::Tensor* source, tf::Tensor* target,
                              const tf::DeviceContext*, tf::StatusCallback done) override {
    card_.context.CopyTensorInSameDevice(source, this, target, std::move(done));
  }

 private:
  Card& card_;
  AcceleratorDeviceInfo info_;
};

class Factory final : public tf::DeviceFactory {
  absl::Status ListPhysicalDevices(std::vector<std::string>* devices) override {
    devices->push_back("/physical_device:GPU:0");
    return absl::OkStatus();
  }

  absl::Status CreateDevices(const tf::SessionOptions& options, const std::string& prefix,
                             std::vector<std::unique_ptr<tf::Device>>* devices) override {
    static auto* card = new Card;
    devices->push_back(std::make_unique<Device>(options, prefix + "/device:GPU:0", *card));
    return absl::OkStatus();
  }
};

// Above the priority of TensorFlow's own factory, where there is one.
// Before the rest of this library loads, as a real one is.
[[gnu::init_priority(101)]] tf::dfactory::Registrar<Factory> registrar("GPU", 1000);

// Stock has this on a GPU, but not in a build for the CPU. Only what our wrappers ask of it.
class GatherRows final : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;

  void Compute(tf::OpKernelContext* context) override {
    tf::core::RefCountPtr<tf::Var> variable;
    OP_REQUIRES_OK(
        context,
        tf::LookupResource(context, context->input(0).scalar<tf::ResourceHandle>()(), &variable));
    const tf::Tensor& table = *variable->tensor();
    const IndexArray rows = FlatIndices(context->input(1));
    tf::TensorShape shape = table.shape();
    shape.set_dim(0, rows.size);
    tf::Tensor* out;
    OP_REQUIRES_OK(context, context->allocate_output(0, shape, &out));
    const int64_t bytes = table.TotalBytes() / table.dim_size(0);
    for (int64_t i = 0; i < rows.size; ++i) {
      std::memcpy(static_cast<char*>(out->data()) + i * bytes,
                  table.tensor_data().data() + rows[i] * bytes, bytes);
    }
  }
};

REGISTER_KERNEL_BUILDER(Name("ResourceGather")
                            .Device(tf::DEVICE_GPU)
                            .HostMemory("resource")
                            .TypeConstraint<float>("dtype"),
                        GatherRows);

// XLA cannot compile for this device, so the CUDA handler serves programs compiled for the CPU.
ffi::Error RunCudaHandlerOnHost(std::string_view node, bool dynamic, ffi::RemainingArgs operands,
                                ffi::RemainingRets results) {
  CUstream_st queue;
  std::vector<const void*> buffers;
  const auto allow = [&](const ffi::AnyBuffer& buffer) {
    ptx::Allow(buffers.emplace_back(buffer.untyped_data()), buffer.size_bytes());
  };
  for (size_t i = 0; i < operands.size(); ++i) allow(*operands.get<ffi::AnyBuffer>(i));
  for (size_t i = 0; i < results.size(); ++i) allow(**results.get<ffi::AnyBuffer>(i));
  std::vector<std::shared_ptr<void>> blocks;
  const auto allocate = [&](int64_t bytes) {
    return blocks.emplace_back(ptx::NewBlock(bytes), &ptx::DeleteBlock).get();
  };
  ffi::Error error = RunOnStream(&queue, allocate, node, dynamic, operands, results);
  queue.Drain();
  for (const void* buffer : buffers) ptx::Forbid(buffer);
  return error;
}

XLA_FFI_DEFINE_HANDLER(kHandler, RunCudaHandlerOnHost, BindCall(ffi::Ffi::Bind()));

// Ahead of the CPU's own handler: XLA keeps the first of a name.
[[gnu::constructor(101)]] void RegisterHandler() {
  ffi::Ffi::RegisterStaticHandler(ffi::GetXlaFfiApi(), kFfiTarget, "Host", kHandler);
}

}  // namespace
}  // namespace segops
