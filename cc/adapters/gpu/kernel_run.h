// One execution of a Kernel on a stream, under TensorFlow or XLA.
#pragma once

#include <optional>

#include "cc/ops/kernel.h"
#include "cuda/engine.h"

namespace segops {

class KernelRun {
 public:
  KernelRun(const Kernel& kernel, gpu::Stream stream, gpu::Memory& memory)
      : kernel_(kernel), execution_(stream, memory, !IgnoresBadIndices(kernel.node())) {}

  // Only within Advance.
  Engine& engine() { return *engine_; }

  // As Execution::Advance. `call` must give the same outputs each time.
  std::optional<Status> Advance(Call& call) {
    engine_.emplace(execution_);
    return execution_.Advance([&] { return kernel_.Run(call); });
  }

 private:
  static bool IgnoresBadIndices(const Node& node) {
    const auto policy = node.def.attr().find("bad_indices_policy");
    return policy != node.def.attr().end() && policy->second.s() == "IGNORE";
  }

  const Kernel& kernel_;
  gpu::Execution execution_;
  std::optional<gpu::GpuEngine> engine_;
};

}  // namespace segops
