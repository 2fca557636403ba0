#include "cc/adapters/cpu/cpu_kernel.h"

#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "cc/cpu/engine.h"
#include "cc/cpu/runtime/buffer.h"
#include "tensorflow/core/framework/variant.h"
#include "tensorflow/core/util/work_sharder.h"

namespace segops {
namespace {

// tf.data lowers the second limit for the ops that it runs.
int ThreadsFor(tf::OpKernelContext* context) {
  return std::min(context->device()->tensorflow_cpu_worker_threads()->num_threads,
                  tf::GetPerThreadMaxParallelism());
}

// With oneDNN on, TensorFlow's allocator takes 10 s to refuse a block, in case others are freed.
bool CouldEverFit(int64_t count, int64_t element_bytes) {
  constexpr double kAlwaysFits = 64 << 20;  // Spares most calls the system calls.
  const double bytes = static_cast<double>(count) * element_bytes;
  if (bytes <= kAlwaysFits) return true;
  struct sysinfo machine;
  rlimit data, addresses;
  sysinfo(&machine);
  getrlimit(RLIMIT_DATA, &data);
  getrlimit(RLIMIT_AS, &addresses);
  const rlim_t memory = (machine.totalram + machine.totalswap) * machine.mem_unit;
  return bytes < std::min({memory, data.rlim_cur, addresses.rlim_cur});
}

int64_t ElementBytes(tf::DataType dtype) {
  if (dtype == tf::DT_VARIANT) return sizeof(tf::Variant);
  return dtype == tf::DT_STRING ? sizeof(tf::tstring) : tf::DataTypeSize(dtype);
}

class CpuCall final : public Call, CpuContext {
 public:
  CpuCall(tf::OpKernelContext* context, Isa isa)
      : CpuContext(isa, ThreadsFor(context)),
        context_(context),
        allocator_(context->get_allocator(tf::AllocatorAttributes())) {}

  Engine& engine() override { return engine_; }
  CpuContext* cpu() override { return this; }
  tf::OpKernelContext* context() const override { return context_; }

 private:
  const tf::Tensor& InputAt(int index) const override { return context_->input(index); }

  Status NewOutput(int index, const tf::TensorShape& shape, tf::Tensor** tensor) override {
    if (!CouldEverFit(shape.num_elements(), ElementBytes(context_->expected_output_dtype(index)))) {
      return {Status::Code::kOutOfMemory,
              Concat("cannot allocate an output of shape ", shape.DebugString())};
    }
    SEGOPS_TRY(FromTf(context_->allocate_output(index, shape, tensor)));
    AdviseHugePages((*tensor)->data(), shape.num_elements() * tf::DataTypeSize((*tensor)->dtype()));
    return {};
  }

  void* Allocate(size_t bytes) override {
    if (!CouldEverFit(bytes, 1)) return nullptr;
    return allocator_->AllocateRaw(tf::Allocator::kAllocatorAlignment, bytes);
  }

  void Free(void* memory) override { allocator_->DeallocateRaw(memory); }

  void Schedule(std::function<void()> helper) override {
    context_->device()->tensorflow_cpu_worker_threads()->workers->Schedule(std::move(helper));
  }

  tf::OpKernelContext* context_;
  tf::Allocator* allocator_;
  CpuEngine engine_{*this};
};

}  // namespace

CpuKernel::CpuKernel(tf::OpKernelConstruction* construction, KernelFactory make)
    : OpKernel(construction) {
  Node node;
  OP_REQUIRES_OK(construction, ToTf(DefaultIsa(&isa_)));
  OP_REQUIRES_OK(construction, ToTf(Node::Parse(def(), &node)));
  kernel_ = make(node);
  construction->SetStatus(kernel_->status());
}

void CpuKernel::Compute(tf::OpKernelContext* context) {
  CpuCall call(context, isa_);
  if (const Status status = kernel_->Run(call); !status.ok()) context->SetStatus(ToTf(status));
}

}  // namespace segops
