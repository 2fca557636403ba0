#include "cc/cpu/runtime/items.h"

#include <vector>

#include "cc/cpu/runtime/ranges.h"

namespace segops {

Status ForEachItem(CpuContext& context, int64_t num_items, FunctionRef<int64_t(int64_t)> cost,
                   FunctionRef<Status(CpuContext&, int64_t)> run) {
  if (num_items == 1) return run(context, 0);
  int64_t total = 0;
  for (int64_t i = 0; i < num_items; ++i) total += cost(i);

  std::vector<Status> outcomes(num_items);
  std::vector<int64_t> small;
  int64_t small_total = 0;
  for (int64_t i = 0; i < num_items; ++i) {
    // With two or more items for each thread, none waits long for the last.
    if (cost(i) > total / (2 * context.num_threads()) && IsWorthThreads(cost(i))) {
      outcomes[i] = run(context, i);
    } else {
      small.push_back(i);
      small_total += cost(i);
    }
  }
  CpuContext& one_thread = context.OneThread();
  // Helpers also cost the caches that the next op on these items would have found warm.
  CpuContext& sharer = IsWorthThreads(small_total / 4) ? context : one_thread;
  SEGOPS_TRY(sharer.ParallelFor(small.size(), [&](int64_t task) {
    outcomes[small[task]] = run(one_thread, small[task]);
    return Status();
  }));
  for (Status& outcome : outcomes) SEGOPS_TRY(std::move(outcome));
  return {};
}

}  // namespace segops
