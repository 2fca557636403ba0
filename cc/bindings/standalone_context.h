#pragma once

#include <new>
#include <thread>
#include <vector>

#include "cc/cpu/runtime/context.h"

namespace segops {

// Runs the engine without TensorFlow, on threads that it starts for the call.
class StandaloneContext final : public CpuContext {
 public:
  using CpuContext::CpuContext;

  ~StandaloneContext() override {
    for (std::thread& thread : threads_) thread.join();
  }

  void* Allocate(size_t bytes) override { return ::operator new(bytes, kAlignment, std::nothrow); }
  void Free(void* memory) override { ::operator delete(memory, kAlignment); }

 private:
  static constexpr std::align_val_t kAlignment{64};

  void Schedule(std::function<void()> helper) override { threads_.emplace_back(std::move(helper)); }

  std::vector<std::thread> threads_;
};

}  // namespace segops
