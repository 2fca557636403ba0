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
#include "cc/cpu/isa.h"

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

 private:
  class Crew;

  // Runs `helper` on another thread, at any later time.
  virtual void Schedule(std::function<void()> helper) = 0;

  Isa isa_;
  int num_threads_;
  std::shared_ptr<Crew> crew_;
};

// How many tasks to cut a job into, from its size alone. An item's cost is the bytes it moves, or
// as many as could be moved in the time it takes. Small jobs get one task, and so one thread.
int64_t TaskCount(int64_t num_items, int64_t item_cost);

using RangeTask = FunctionRef<Status(int64_t begin, int64_t end)>;

// Covers [0, num_items) with ranges of equal size.
Status ForEachRange(CpuContext& context, int64_t num_items, int64_t item_cost, RangeTask task);

// Measures work as entries plus kSegmentWork per segment.
constexpr int64_t kSegmentWork = 2;
inline int64_t TotalWork(Span<const int64_t> offsets) {
  return offsets.back() + kSegmentWork * (offsets.size() - 1);
}
// The last segment that begins with no more than `work` done; at TotalWork, one past the end.
int64_t SegmentAtWork(Span<const int64_t> offsets, int64_t work);

// Covers the segments with ranges of whole segments and about equal work.
Status ForEachSegmentRange(CpuContext& context, Span<const int64_t> offsets, int64_t entry_cost,
                           RangeTask task);

}  // namespace segops
