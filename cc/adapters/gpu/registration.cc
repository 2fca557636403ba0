// The GPU kernels are registered only where they can run. Asking starts CUDA, after which a process
// can neither fork nor choose its cards, so that is put off until TensorFlow looks for devices.
#include <mutex>

#include "cc/adapters/gpu/gpu_kernel.h"
#include "cc/adapters/gpu/gpu_types.h"
#include "cc/adapters/xla/lowering.h"
#include "cuda/backend.h"
#include "tensorflow/core/framework/device_factory.h"

// Asked on loading, since TensorFlow holds the lock on its factories while it creates devices.
static const bool may_see_a_gpu = tensorflow::DeviceFactory::GetFactory("GPU") != nullptr;

extern "C" [[gnu::visibility("default")]] void segops_register_gpu_kernels() {
  using namespace segops;
  static std::once_flag once;
  std::call_once(once, [] {
    if (const Status cards = may_see_a_gpu ? gpu::CheckCards() : Status(); !cards.ok()) {
      LOG(WARNING) << "tf_segops runs its ops on the CPU, since " << cards.message() << ".";
      return;
    }
    ForEachInCatalog([](const CatalogEntry& entry) {
      if (!entry.traits.runs_on_gpu) return;
      RegisterGpuKernel(entry);
      RegisterLowering(entry, "XLA_GPU_JIT", GpuTypes(entry));
    });
  });
}

namespace segops {
namespace {

// It has no devices.
class DeviceSearchWatcher final : public tf::DeviceFactory {
  absl::Status ListPhysicalDevices(std::vector<std::string>*) override {
    segops_register_gpu_kernels();
    return absl::OkStatus();
  }

  absl::Status CreateDevices(const tf::SessionOptions&, const std::string&,
                             std::vector<std::unique_ptr<tf::Device>>*) override {
    return ListPhysicalDevices(nullptr);
  }
};

REGISTER_LOCAL_DEVICE_FACTORY("SEGOPS_WATCHER", DeviceSearchWatcher, 0);

}  // namespace
}  // namespace segops
