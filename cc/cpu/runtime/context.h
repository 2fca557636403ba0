// What the CPU kernels need from their host: threads, memory and an instruction set.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>

#include "cc/core/arithmetic.h"
#include "cc/core/function_ref.h"
#include "cc/core/status.h"
#include "cc/core/views.h"
#include "cc/cpu/runtime/isa.h"

namespace segops {

// Serves one call into the engine.
class CpuContext {
 public:
  CpuContext(Isa isa, int num_threads) : isa_(isa), num_threads_(num_threads) {}
  virtual ~CpuContext();

  Isa isa() const { return isa_; }
  int num_threads() const { return num_threads_; }

  // Returns 64-byte aligned memory, or null. Called from any thread.
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* memory) = 0;

  // Runs task(0) to task(num_tasks - 1) and returns the failure of the lowest task that had one.
  // The caller works too and waits only for tasks already running, so a busy pool cannot stall it.
  // Tasks must not call ParallelFor.
  Status ParallelFor(int64_t num_tasks, FunctionRef<Status(int64_t)> task);

  // A context with the same memory and no helpers. Tasks may use it, several at once. It lasts as
  // long as this one, and must be asked for outside a task.
  CpuContext& OneThread();

 private:
  class Crew;
  class Alone;

  // Runs `helper` on another thread, at any later time.
  virtual void Schedule(std::function<void()> helper) = 0;

  Isa isa_;
  int num_threads_;
  std::shared_ptr<Crew> crew_;
  std::unique_ptr<CpuContext> alone_;
};

}  // namespace segops
