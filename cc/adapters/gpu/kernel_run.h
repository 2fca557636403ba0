// One execution of a Kernel on a stream, under TensorFlow or XLA.
#pragma once

#include <optional>

#include "cc/ops/kernel.h"
#include "cuda/engine.h"

namespace segops {

class KernelRun {
 public:
  KernelRun(const Kernel& kernel, gpu::Stream stream, gpu::Memory& memory)
      : kernel_(kernel), execution_(stream, memory, ReportsBadValues(kernel.node())) {}

  // Only within Advance.
  Engine& engine() { return *engine_; }

  bool has_pending_uploads() const { return execution_.has_pending_uploads(); }

  // As Execution::Advance. `call` must give the same outputs each time.
  std::optional<Status> Advance(Call& call) {
    engine_.emplace(execution_);
    return execution_.Advance([&] { return kernel_.Run(call); });
  }

 private:
  static bool ReportsBadValues(const Node& node) {
    const auto& attrs = node.def.attr();
    const auto policy = attrs.find("bad_indices_policy"), checked = attrs.find("checked");
    return !(policy != attrs.end() && policy->second.s() == "IGNORE") &&
           !(checked != attrs.end() && checked->second.b());
  }

  const Kernel& kernel_;
  gpu::Execution execution_;
  std::optional<gpu::GpuEngine> engine_;
};

}  // namespace segops
