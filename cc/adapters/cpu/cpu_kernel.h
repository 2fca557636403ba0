// Runs a kernel on TensorFlow's CPU device, with its thread pool and allocator.
#pragma once

#include "cc/cpu/runtime/isa.h"
#include "cc/ops/catalog.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace segops {

class CpuKernel : public tf::OpKernel {
 public:
  CpuKernel(tf::OpKernelConstruction* construction, KernelFactory make);

  void Compute(tf::OpKernelContext* context) final;

 private:
  Isa isa_;
  std::unique_ptr<Kernel> kernel_;
};

template <class K>
struct OnCpu final : CpuKernel {
  explicit OnCpu(tf::OpKernelConstruction* construction)
      : CpuKernel(construction, &MakeKernel<K>) {}
};

}  // namespace segops
